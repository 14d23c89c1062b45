"""The tests' simulation-based calibration of the rating model's sampler, with more trials."""

from analyses.benchmarks.report import publish
from tests.ordinal.sbc import calibration

if __name__ == "__main__":
    p_values, coverage = calibration(1500)
    table = p_values.map("p = {:.2f}".format)
    table["90% intervals that hold the true expected rating"] = f"{coverage:.1%}"
    publish("sbc", table.rename_axis("Quantity").reset_index(name="1,500 trials"))
