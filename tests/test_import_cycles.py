"""No file of the package imports itself by way of others. Late imports and those for types count too."""

from graphlib import CycleError, TopologicalSorter

import grimp
import pytest


def test_no_file_is_in_an_import_cycle():
    graph = grimp.build_graph("holdwire", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "holdwire.model" in imports["holdwire.policy.decide"]
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])), pytrace=False)
