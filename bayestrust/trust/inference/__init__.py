"""The posterior of each link, given the ratings at its two ends.

`infer` judges declared links and `discover` finds new ones. Both go from the `baseline` and the
`common_items` to a `likelihood` on a `grid`, which a learned `prior` turns into a `posterior`.
"""
