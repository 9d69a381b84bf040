"""What the tests need to know of the processor."""

import platform

ON_ARM = platform.machine().lower() in ("aarch64", "arm64")
