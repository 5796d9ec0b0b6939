"""Speed and accuracy, compared with baselines. Run `python run.py benchmark --help`."""
