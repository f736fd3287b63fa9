"""Finds a sweep's arms by the names that its table shows."""


def arm_named(sweep, name):
    [arm] = (arm for arm in sweep.plan.arms if arm.name == name)
    return arm


def result_of(sweep, question, name):
    return sweep.study.results([question], arm_named(sweep, name))[0]
