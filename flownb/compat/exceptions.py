"""`airflow.exceptions`: the ones that the engine acts on, and the rest, which users' code may raise and catch."""

from flownb.model import errors

_OTHERS = {
    errors.AirflowException: """
        AirflowBadRequest AirflowClusterPolicySkipDag AirflowClusterPolicyViolation AirflowDagDuplicatedIdException
        AirflowOptionalProviderFeatureException DagRunAlreadyExists SerializationError
    """,
    errors.AirflowNotFoundException: "DagNotFound DagRunNotFound PoolNotFound TaskInstanceNotFound",
    DeprecationWarning: "AirflowProviderDeprecationWarning RemovedInAirflow3Warning RemovedInAirflow4Warning",
}

globals().update({name: value for name, value in vars(errors).items() if isinstance(value, type)})
globals().update(
    {name: type(name, (base,), {"__module__": __name__}) for base, names in _OTHERS.items() for name in names.split()}
)
