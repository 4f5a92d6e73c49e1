"""The architectures that the flow paper's later sections build on."""

from dataclasses import replace

from mfop.nets.encodings import Encoding
from mfop.nets.operators import PAPER_ARCHITECTURES

PRODUCT = PAPER_ARCHITECTURES["product"]
ENCODED = replace(PRODUCT, encoding=Encoding("time", 10.0, 32))  # the best of Table 3
