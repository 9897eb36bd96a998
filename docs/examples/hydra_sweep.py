"""Each job of a sweep appends its settings and result to one table. The handlers are in hydra_sweep.yaml.

python hydra_sweep.py --multirun optimizer.lr=0.01,0.1 optimizer.momentum=0.0,0.9
"""

import logging

import hydra

curve = logging.getLogger("curve")
results = logging.getLogger("results")


@hydra.main(version_base=None, config_path=".", config_name="hydra_sweep")
def main(cfg):
    """Look for the minimum of (x - 3)^2."""
    x = velocity = 0.0
    for step in range(cfg.steps):
        velocity = cfg.optimizer.momentum * velocity + 2 * (x - 3)
        x -= cfg.optimizer.lr * velocity
        curve.info("step", extra={"step": step, "loss": (x - 3) ** 2})
    # The config node becomes the columns optimizer.lr and optimizer.momentum.
    results.info("finished", extra={"optimizer": cfg.optimizer, "loss": (x - 3) ** 2})


if __name__ == "__main__":
    main()
