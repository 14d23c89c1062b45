"""Reading users' files into tables. `read.py` runs these steps in order.

1. `archives` unpacks the bytes.
2. `formats` opens them as a `raw.RawTable`, with `delimited`, `graphs` and `header`.
3. `selection` picks the columns that a `ColumnRequest` asks for.
4. `cells` and `dates` convert those to ids, numbers and times.
"""
