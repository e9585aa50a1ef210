import pytest


@pytest.fixture
def module_of(tmp_path):
    """Runs source text, from a file or as `exec` would, and gives its globals."""

    def run(source, names, has_source=True):
        path = tmp_path / "module.py"
        path.write_text(source)
        names = {"__name__": __name__, **names}
        exec(compile(source, str(path) if has_source else "<none>", "exec"), names)
        return names

    return run
