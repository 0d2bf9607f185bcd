"""`fasttrack train NAME` runs the function NAME of the module NAME in this package."""

COMMANDS = {
    "aggregator": "Train the LSTM that merges detections over time.",
    "cpdtrack": "Train the central-peripheral tracking network.",
    "descriptor": "Train the descriptor that tells individuals apart.",
    "detector": "Train a CenterNet detector on your own boxes.",
    "labels": "Model-label pictures to train a detector on.",
    "linker": "Fit the track model that gives ids and smooths boxes.",
    "matcher": "Train the template-matching agent.",
    "scheduler": "Train the policy that chooses keyframes.",
    "siamfc": "Train the SiamFC tracker.",
}
