# The CRC-32 of zlib and PNG, which guards an exported model and an optimizer's state.

cdef enum:
    SLICES = 8  # bytes taken in a step, each through a table of its own


cdef uint32_t checksum(const void* buffer, size_t size) noexcept nogil:
    """The tables take a few microseconds to make, and the library keeps no state to hold them."""
    cdef const uint8_t* data = <const uint8_t*>buffer
    cdef uint32_t tables[SLICES][256]
    cdef uint32_t crc, former
    cdef size_t byte, done = 0
    cdef int i
    for byte in range(256):
        crc = <uint32_t>byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xEDB88320U if crc & 1 else 0U)
        tables[0][byte] = crc
    for i in range(1, SLICES):
        for byte in range(256):
            tables[i][byte] = tables[i - 1][byte] >> 8 ^ tables[0][tables[i - 1][byte] & 255]

    crc = 0xFFFFFFFFU
    while size - done >= SLICES:
        former, crc = crc, 0
        for i in range(SLICES):
            crc ^= tables[SLICES - 1 - i][(data[done + i] ^ former) & 255]
            former >>= 8
        done += SLICES
    for byte in range(done, size):
        crc = crc >> 8 ^ tables[0][(crc ^ data[byte]) & 255]
    return ~crc
