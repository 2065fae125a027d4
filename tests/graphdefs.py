"""Small GraphDefs in text form, written in a line for each node."""

from convlab.formats.files import decode

FLOAT = "type: DT_FLOAT"


def node(name, op, *inputs, **attrs):
    fields = [f'name: "{name}"', f'op: "{op}"', *(f'input: "{tensor}"' for tensor in inputs)]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in attrs.items()]
    return f"node {{ {' '.join(fields)} }}\n"


def dims(*shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def ints(*values):
    return f"list {{ i: {list(values)} }}"


def placeholder(name, *shape, dtype="DT_FLOAT"):
    return node(name, "Placeholder", dtype=f"type: {dtype}", shape=f"shape {{ {dims(*shape)} }}")


def const(name, shape, values, dtype="DT_FLOAT"):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {dims(*shape)} }} {values} }}"
    return node(name, "Const", dtype=f"type: {dtype}", value=tensor)


def parsed(*nodes, **options):
    return decode("".join(nodes).encode(), "model.pbtxt", **options)
