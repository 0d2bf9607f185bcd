"""The Visual Turing Test: people follow a target with the mouse, and trackers are held to them."""
