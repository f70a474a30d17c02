import os

from kdsl.compiler import lanes

# For scripts/test-processors. LLVM splits a row of any width into the vectors that the processor has.
lanes.ROW_BYTES = int(os.environ.get("TEST_ROW_BYTES", lanes.ROW_BYTES))
