"""The grammar of one function with whatever surrounds it in a module.

Types, dense literals and dialects' attributes are single tokens, which keeps large constants
quick. Every op has a custom form of its own, so the grammar takes the pieces that those are made
of in any order, and leaves their meaning to the dialects.
"""

from convlab.formats.containers.mlir.syntax import (
    ALIAS_DEFINITION,
    COMMENT,
    RESOURCES,
    STRING,
    SUFFIX_ID,
    SYMBOL,
    bracketed,
)

_RULES = r"""
start: _outside* (function _outside*)?
_outside: operation | module_bracket
module_bracket: _MODULE SYMBOL? (_ATTRIBUTES dictionary)? "{"
    | _GENERIC_MODULE "(" ")" properties? "(" "{"
    | "}" (")" dictionary? ":" signature)?

function: FUNC NAME? _head [_ARROW returned] [_ATTRIBUTES dictionary] [region]
_head: SYMBOL "(" arguments ")"
arguments: (argument ("," argument)*)?
argument: [VALUE ":"] TYPE dictionary?
returned: TYPE -> types
    | "(" arguments ")" -> argument_types
region: "{" [LABEL ["(" arguments ")"] ":"] operation* CLOSING_BRACE

operation: [RESULTS] (generic | custom | executor)
generic: STRING operands [properties] [regions] [dictionary] COLON signature
operands: "(" (VALUE ("," VALUE)*)? ")"
properties: "<" dictionary ">"
regions: "(" region ("," region)* ")"
custom: NAME pieces [COLON signature] [tail]
executor: EXECUTOR operands? (region dictionary? | _WRAPS generic)
tail: (REGION_WORD group* BRACE operation* CLOSING_BRACE)+

pieces: _piece*
_piece: value | keyed | group | dictionary | properties | "," | _plain
value: VALUE
keyed: KEY (_plain | dictionary | crossed)
crossed: items _CROSS items
group: "(" (_piece | ":" | TYPE | RESULTS)* ")"
_plain: items | string | number | word | dense

signature: "(" types ")" _ARROW (TYPE | "(" types ")") -> functional
    | TYPE ("," TYPE)* -> listed
    | TYPE _ARROW TYPE -> arrowed
    | TYPE TO TYPE -> converted
types: (TYPE ("," TYPE)*)?

dictionary: "{" (entry ("," entry)*)? "}"
entry: KEY _attribute | NAME | STRING
items: "[" (_attribute ("," _attribute)*)? "]"
_attribute: _plain | dictionary | typed | type | function_type
typed: (number | dense | string | word) ":" TYPE
type: TYPE -> word
function_type: "(" types ")" _ARROW (TYPE | "(" types ")") -> functional
string: STRING
number: NUMBER
dense: DENSE
word: NAME | SYMBOL | DIALECT_ATTRIBUTE | LAYOUT | RANGES

COLON: ":"
BRACE: "{"
CLOSING_BRACE: "}"
"""

_NAME = r"[^\W\d][\w$.]*+"
_END = r"(?![\w$.])"
_ANGLED = rf"(?=<){bracketed(6)}"
_RESULT = rf"%{SUFFIX_ID}(?::[1-9]\d{{0,8}})?"

# In the order in which they are tried.
_TOKENS = {
    "_SPACE": rf"(?:[\s\ufeff]++|{COMMENT})++",
    "_LOCATION": rf"(?:#{SUFFIX_ID}\s*=\s*)?loc(?=\(){bracketed(32)}",
    "_DEFINITION": f"{ALIAS_DEFINITION}|{RESOURCES}",
    "RESULTS": rf"{_RESULT}(?:\s*,\s*{_RESULT})*+\s*=",
    "VALUE": rf"%{SUFFIX_ID}(?:#\d{{1,9}})?",
    "KEY": rf"(?:{_NAME}|{STRING})\s*=",
    "TYPE": rf"(?:tensor|vector|memref|tuple|complex){_ANGLED}|!{SUFFIX_ID}(?:{_ANGLED})?"
    rf"|(?:[su]?i\d+|[bt]?f\d\w*|index|none){_END}",
    "DENSE": rf"(?:dense|dense_resource|sparse|opaque)<(?:[^>\"]++|{STRING})*+>",
    "DIALECT_ATTRIBUTE": rf"#{SUFFIX_ID}(?:{_ANGLED})?|{_NAME}(?=<){bracketed(6)}",
    "_GENERIC_MODULE": r'"builtin\.module"',
    "STRING": STRING,
    "SYMBOL": rf"{SYMBOL}(?:::{SYMBOL})*",
    "LABEL": rf"\^{SUFFIX_ID}",
    "NUMBER": r"[-+]?(?:0x[0-9a-fA-F]{1,32}|\d{1,400}(?:\.\d*)?(?:[eE][-+]?\d+)?)(?!\w)",
    "LAYOUT": r"\[[\w\s,?]*+\]\s*x\s*\[[\w\s,?]*+\]\s*->\s*\[[\w\s,?]*+\]",
    "RANGES": r"\[\s*\d+\s*:\s*\d[\d\s:,]*+\]",
    "FUNC": r"(?:func\.)?func(?=\s+(?:\w+\s+)?@)",
    "_MODULE": rf"(?:builtin\.)?module{_END}",
    "_ATTRIBUTES": r"attributes(?=\s*\{)",
    "EXECUTOR": rf"tf_executor\.(?:graph|island){_END}",
    "_WRAPS": rf"wraps{_END}",
    "REGION_WORD": r"(?:reducer|cond|do)(?=\s*[({])",
    "_CROSS": r"x(?=\s*\[)",
    "TO": rf"to{_END}",
    "_ARROW": "->",
    "NAME": _NAME,
}


def _terminal(name: str, priority: int) -> str:
    pattern = _TOKENS[name].replace("/", r"\/").replace(r"\"", '"')
    return f"{name}.{priority}: /{pattern}/\n"


GRAMMAR = (
    _RULES
    + "".join(_terminal(name, len(_TOKENS) - at) for at, name in enumerate(_TOKENS))
    + "%ignore _SPACE\n%ignore _LOCATION\n%ignore _DEFINITION\n"
)
