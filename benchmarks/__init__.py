"""padloom beside its baselines. Run `make bench`; docs/performance.md gives the method."""

import logging
import os

# The stock loaders would else report each load over the network, and be timed for it.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
os.environ["HF_DATASETS_DISABLE_PROGRESS_BARS"] = "1"
logging.getLogger("padloom").setLevel(logging.ERROR)
