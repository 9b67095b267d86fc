from pathlib import Path

import pytest


@pytest.fixture(scope='session')
def shared_data():
    """The public data sets, which lie beside the checkout because their licences keep them out of it."""
    path = Path(__file__).resolve().parents[2] / 'shared' / 'data'
    if not path.is_dir():
        pytest.skip(f'needs the real recordings in {path}')
    return path
