"""Documents, parses and compares modules of the standard library for ever."""
import argparse, ast, difflib, inspect, json, pydoc

while True:
    for module in argparse, difflib, json:
        source = inspect.getsource(module)
        pydoc.render_doc(module)
        list(difflib.unified_diff(source.splitlines(), ast.unparse(ast.parse(source)).splitlines()))
