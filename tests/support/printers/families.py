from functools import partial

from tests.support.printers.bambu import ScriptedBambu
from tests.support.printers.centauri import ScriptedCentauri
from tests.support.printers.centauri2 import ScriptedCentauri2
from tests.support.printers.device import CommandDevice, WebDevice
from tests.support.printers.prusa import ScriptedPrusa

FAMILIES = {
    "prusa": ScriptedPrusa,
    "prusa-pi": partial(ScriptedPrusa, on_a_pi=True),
    "bambu-p1": ScriptedBambu,
    "bambu-h2": partial(ScriptedBambu, model="H2"),
    "centauri": ScriptedCentauri,
    "centauri2": ScriptedCentauri2,
    "hook-url": WebDevice,
    "hook-command": CommandDevice,
}
