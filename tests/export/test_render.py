import numpy as np
import pytest
from edgeinfer_export.render.footage import FIRST_UNSEEN_SEED
from edgeinfer_export.render.scene import FAULTS, Print


@pytest.mark.parametrize(
    ("material", "fault"), [(material, fault) for material in FAULTS for fault in FAULTS[material]]
)
def test_a_fault_is_absent_before_its_onset_and_marked_where_it_shows(material, fault):
    healthy, failing = (Print(FIRST_UNSEEN_SEED + 11, material, kind, size=(240, 180)) for kind in (None, fault))
    assert np.array_equal(failing.frame(0.49).rgb, healthy.frame(0.49).rgb)
    assert not failing.frame(0.49).faults.any()
    late = failing.frame(0.9)
    assert late.faults.any()
    assert (late.rgb != healthy.frame(0.9).rgb).any(2)[late.faults > 128].mean() > 0.9
