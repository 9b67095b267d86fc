"""Each config/NAME*.param.yaml against schema/NAME.schema.json, as Autoware checks its own."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

ROOT = Path(__file__).resolve().parents[1]


def validator_for(name):
    (path,) = (path for path in (ROOT / 'schema').iterdir() if name.startswith(path.name.partition('.')[0]))
    schema = json.loads(path.read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


@pytest.mark.parametrize('path', sorted((ROOT / 'config').glob('*.param.yaml')), ids=lambda path: path.name)
def test_every_parameter_file_fits_a_schema_that_refuses_strangers(path):
    validator, content = validator_for(path.name), yaml.safe_load(path.read_text())
    validator.validate(content)
    content['/**']['ros__parameters']['misspelt'] = 1
    assert not validator.is_valid(content)


@pytest.mark.parametrize('name', ['lidar_classify', 'lidar_normals', 'event_flow'])
def test_a_schema_has_the_defaults_comments_and_limits_of_its_file(name):
    text, rules = (ROOT / f'config/{name}.param.yaml').read_text(), validator_for(name).schema['definitions'][name]
    defaults = {key: rule['default'] for key, rule in rules['properties'].items()}
    assert defaults == yaml.safe_load(text)['/**']['ros__parameters']
    comments = {key: comment for comment, key in re.findall(r'    # (.*)\n +(\w+):', text)}
    for key, rule in rules['properties'].items():
        limits = f' From {rule["minimum"]:g} to {rule["maximum"]:g}.' if rule['type'] == 'number' else ''
        choices = f' One of {", ".join(rule["enum"])}.' if 'enum' in rule else ''
        assert comments[key] == rule['description'] + limits + choices
