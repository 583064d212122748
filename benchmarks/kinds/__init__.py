"""One module for each kind of workload, named as in `Workload.kind`. Each has two functions:

build(workload)       its `Problem`: the data, and the reference that scores an answer
contenders(workload)  one named "gpupca" first, then everything that it is compared with
"""

import importlib


def build(workload):
    return module_for(workload).build(workload)


def contenders(workload):
    return module_for(workload).contenders(workload)


def module_for(workload):
    return importlib.import_module(f"{__name__}.{workload.kind}")
