"""Run the GOT-10k toolkit's own experiment; the boxes go to ./results.

python examples/got10k_experiment.py GOT10K_FOLDER [TRACKER]
"""

import sys

from got10k.experiments import ExperimentGOT10k

from fasttrack.compat.got10k import GOT10kTracker

ExperimentGOT10k(sys.argv[1], subset="val").run(GOT10kTracker(*sys.argv[2:]))
