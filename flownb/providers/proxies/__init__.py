"""The stand-ins for providers' classes, which record their arguments and import nothing until a task runs.

Start at `factory.stand_in`. It gives a `ProviderOperator` class for an operator or sensor, a `ProviderObject` class for
a hook or notifier, and a `Reference` for anything else. `patches` passes a test's mocks on to the real classes.
"""
