"""Awkward but correct workspaces, which a grader that reads code too narrowly would mark down.

A shape is a public function in one of the themes. It returns `{path: text or bytes}`, and is
called only when a test needs it, so a change to the reference cannot break the collection.
"""

from inspect import getmembers, isfunction

from shapes import bindings, data_files, earlier_work, imports, side_effects


def _shapes_in(*themes):
    return {
        name: function
        for theme in themes
        for name, function in getmembers(theme, isfunction)
        if function.__module__ == theme.__name__ and not name.startswith("_")
    }


SHAPES = {
    "interventions": _shapes_in(bindings, data_files, imports, side_effects),
    "iia": _shapes_in(earlier_work),
}
