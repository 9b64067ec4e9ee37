"""Load each project in a folder, and print its digests before and after a call."""

import importlib
import json
import os
import sys
import traceback
from pathlib import Path

from orca_core.functions.fingerprint import fingerprint
from orca_core.functions.shipping import pack, unpack
from orca_core.functions.watch import Watch


def probe(project, mode):
    sys.path.insert(0, str(project))
    try:
        function = importlib.import_module("main").f
        before = fingerprint(function)
        found = {"digest": before.digest}
        if mode == "pack":
            project.with_suffix(".parcel").write_bytes(pack(function))
        watch = Watch(function)
        found["result"] = repr(function(1))
        watch.kept()
        before.settle()
        return found | {"after": fingerprint(function).digest}
    finally:
        sys.path.pop(0)
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(project)):
                del sys.modules[name]


def work(parcel, _):
    return {"result": repr(unpack(parcel.read_bytes())[0](1))}


if __name__ == "__main__":
    mode, *paths = sys.argv[1:]
    results = {}
    for path in paths:
        try:
            results[path] = (work if mode == "work" else probe)(Path(path), mode)
        except Exception:
            results[path] = {"error": traceback.format_exc()}
        for name in [name for name in os.environ if name.startswith("CASE_")]:
            del os.environ[name]
    print(json.dumps(results))
