"""Run notebooks and store their outputs in place: python notebooks/refresh.py NOTEBOOK..."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbclient import NotebookClient


def execute(path, folder):
    """The notebook at `path`, run from top to bottom with `folder` as its working folder."""
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True)
    return client.execute(cwd=str(folder))


def refresh(path):
    with TemporaryDirectory() as folder:
        notebook = execute(path, folder)
    for cell in notebook.cells:
        for output in [out for out in cell.get("outputs", []) if out.get("name") == "stderr"]:
            # Progress and warnings hold this machine's paths and timings: show, but do not store.
            print(output.text, file=sys.stderr)
            cell.outputs.remove(output)
    nbformat.write(notebook, path)
    print(f"Ran {path}")


if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        refresh(Path(name))
