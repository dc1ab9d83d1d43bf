"""Reading and writing Variables."""

from words import *

with quick_dag("variables"):
    probe(
        "p",
        "Variable.get('colour')",
        "Variable.get('COLOUR')",
        "Variable.get('nope')",
        "Variable.get('nope', 1)",
        "Variable.get('nope', None)",
        "Variable.get('cfg', deserialize_json=True)",
        "Variable.get('colour', deserialize_json=True)",
        "Variable.get('nope', '[1]', deserialize_json=True)",
        "Variable.set('s', 'v')",
        "Variable.get('s')",
        "Variable.set('j', {'a': (1,)}, serialize_json=True)",
        "Variable.get('j')",
        "Variable.set('colour', 'blue')",
        "Variable.get(key='colour')",
        "Variable.get('s', 'gone')",
        "Variable.set('e', '')",
        "Variable.get('e', 'dflt')",
        "Variable.set('de', 'v', description='d')",
        "Variable.set('de', 'v', 'd')",
    )
