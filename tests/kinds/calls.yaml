reference: reference.py:double
cases:
  check: {n: 1001}
args:
  n: int32
  x: {dtype: float32, shape: n}
  y: {dtype: float32, shape: n, role: out}
variants:
  passed__in_place: {call: "calls.py:in_place"}
  passed__returns: {call: "calls.py:returns"}
  mismatch__in_half: {call: "calls.py:in_half"}
  unstable__caches: {call: "calls.py:caches"}
  unwritten__forgets: {call: "calls.py:forgets"}
  input_modified__clobbers: {call: "calls.py:clobbers"}
  signature__widens: {call: "calls.py:widens"}
  crash__raises: {call: "calls.py:raises"}
  passed__declared_half: {call: "calls.py:in_half", precision: float16}
