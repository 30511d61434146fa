import shutil

import pytest

from epkit.generation import LanguageModel
from tests.support.decoders import Oracle, genai_folder, optimum_folder


@pytest.fixture(scope="session")
def genai(tmp_path_factory):
    return genai_folder(tmp_path_factory.mktemp("genai"))


@pytest.fixture(scope="session")
def optimum(tmp_path_factory):
    return optimum_folder(tmp_path_factory.mktemp("optimum"))


@pytest.fixture(scope="module", params=["genai", "optimum"])
def folder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def model(folder):
    return LanguageModel(folder, providers=["cpu"])


@pytest.fixture(scope="module")
def oracle(folder):
    return Oracle(folder)


@pytest.fixture
def copy_of(tmp_path):
    return lambda folder: shutil.copytree(folder, tmp_path / "a copy")
