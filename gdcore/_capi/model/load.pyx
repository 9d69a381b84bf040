# Reading an exported model. docs/export.md has the format, and _objectives/export.py writes it.
#
# A right checksum proves nothing about the writer, so each count is held to the bytes left.

cdef enum:
    MODEL_VERSION = 2
    MAGIC_BYTES = 8
    CHECKSUM_BYTES = 4
    SOFTMAX_LINK = 4  # in the file, after the kernels' own links
    HAS_OFFSET = 1
    HAS_FEATURES = 2
    TAKES_MISSING = 4
    TAKES_UNSEEN = 8
    HAS_CLASSES = 16
    ALL_FLAGS = 31
    MOST_ROOM = 32768  # units in two consecutive layers, which prediction holds on the stack

cdef struct ModelHeader:  # it has no padding
    char magic[MAGIC_BYTES]
    uint32_t version, flags, link, activation
    double labels[2]
    int64_t depth

cdef struct Reader:
    const char* next
    size_t left

cdef struct Model "gd_model":
    Predictor predictor
    uint32_t flags
    int64_t has_offset, has_names
    int64_t feature_count
    gd_feature* features
    const gd_feature** ordered  # by `compare_features`
    int64_t class_count  # 0 unless they are listed
    const char* class_names  # one after another
    void* content  # holds a copy of the bytes, which the predictor and the features point into
    Settings settings
    Tables tables


cdef const void* take(Reader* reader, int64_t count, size_t itemsize) noexcept nogil:
    """The next `count` items, or null if there are not so many."""
    cdef const char* items = reader.next
    if count < 0 or <uint64_t>count > reader.left // itemsize:
        return NULL
    reader.next += <size_t>count * itemsize
    reader.left -= <size_t>count * itemsize
    return items


cdef const char* take_text(Reader* reader) noexcept nogil:
    cdef const char* end = <const char*>memchr(reader.next, 0, reader.left)
    return <const char*>take(reader, end - reader.next + 1, 1) if end else NULL


cdef bint read_layers(Model* self, Reader* reader) noexcept nogil:
    cdef Predictor* model = &self.predictor
    cdef int64_t layer, width, units, count = 0
    if model.depth < 1 or not addressable(<double>model.depth):
        return False
    model.sizes = <const int64_t*>take(reader, model.depth + 1, sizeof(int64_t))
    if not model.sizes:
        return False
    model.parameters = reader.next
    for layer in range(model.depth):
        width, units = model.sizes[layer], model.sizes[layer + 1]
        if width < 0 or not 0 < units <= MOST_ROOM or not addressable(<double>width * units):
            return False
        if not take(reader, units * (width + 1), sizeof(double)):
            return False
        count += units * (width + 1)
        model.room = max(model.room, units + (width if layer else 0))
    if model.room > MOST_ROOM:
        return False
    return self.tables.float64.find_not_finite(model.parameters, count, 1) < 0


cdef bint read_link(Predictor* model, ModelHeader* header) noexcept nogil:
    cdef int64_t outputs = model.sizes[model.depth]
    if header.link > SOFTMAX_LINK or header.activation > SIGMOID:
        return False
    model.multiclass = header.link == SOFTMAX_LINK or (header.flags & HAS_CLASSES and outputs > 1)
    model.link = LOGIT_LINK if header.link == SOFTMAX_LINK else <Link>header.link
    model.activation = <Activation>header.activation
    model.against_rest = model.multiclass and header.link != SOFTMAX_LINK
    if not model.multiclass:
        model.labels = header.labels
    model.answers[<int>PREDICTIONS] = 1 if model.multiclass else outputs
    model.answers[<int>SCORES] = outputs
    model.answers[<int>PROBABILITIES] = max(outputs, 2) if model.link == LOGIT_LINK else 0
    if not (isfinite(header.labels[0]) and isfinite(header.labels[1])):
        return False
    return outputs > 1 or not model.multiclass


cdef gd_status read_features(Model* self, Reader* reader) noexcept nogil:
    cdef int64_t j, count = self.predictor.sizes[0]
    cdef const double* fills = <const double*>take(reader, count, sizeof(double))
    cdef const uint8_t* kinds = <const uint8_t*>take(reader, count, 1)
    cdef gd_feature* feature
    if not fills or not kinds:
        return GD_BAD_MODEL
    self.features = <gd_feature*>calloc(count + 1, sizeof(gd_feature))
    self.ordered = <const gd_feature**>calloc(count + 1, sizeof(gd_feature*))
    if not self.features or not self.ordered:
        return GD_NO_MEMORY
    for j in range(count):
        feature = &self.features[j]
        feature.name = take_text(reader)
        feature.column = take_text(reader)
        feature.level = take_text(reader)
        if not feature.level or kinds[j] > GD_MISSING or isinf(fills[j]):
            return GD_BAD_MODEL
        feature.kind, feature.fill, self.ordered[j] = <gd_feature_kind>kinds[j], fills[j], feature
    qsort(<void*>self.ordered, count, sizeof(gd_feature*), compare_features)
    self.feature_count = count
    return GD_OK


cdef bint read_class_numbers(Model* self, Reader* reader) noexcept nogil:
    cdef Predictor* model = &self.predictor
    self.class_count = max(model.sizes[model.depth], 2)
    model.labels = <const double*>take(reader, self.class_count, sizeof(double))
    if not model.labels or model.link not in (LOGIT_LINK, MARGIN_LINK):
        return False
    return self.tables.float64.find_not_finite(model.labels, self.class_count, 1) < 0


cdef void show_counts(Model* self) noexcept nogil:
    cdef const Predictor* model = &self.predictor
    show(&self.settings, "features", &model.sizes[0])
    show(&self.settings, "predictions", &model.answers[<int>PREDICTIONS])
    show(&self.settings, "scores", &model.answers[<int>SCORES])
    show(&self.settings, "probabilities", &model.answers[<int>PROBABILITIES])
    show(&self.settings, "layers", &model.depth)
    show(&self.settings, "classes", &self.class_count)
    show(&self.settings, "has_offset", &self.has_offset)
    show(&self.settings, "has_names", &self.has_names)


cdef gd_status read_model(Model* self, const void* data, size_t size) noexcept nogil:
    """`size` leaves out the checksum."""
    cdef gd_status status = load_tables(&self.tables, GD_F64)
    if status != GD_OK:
        return status
    self.content = malloc(size + CACHE_LINE)
    if not self.content:
        return GD_NO_MEMORY
    # A linear model's weights follow 64 bytes of counts, so they too begin on a cache line.
    cdef void* start = <void*>round_up(<uintptr_t>self.content, CACHE_LINE)
    cdef Reader reader = Reader(<const char*>memcpy(start, data, size), size)
    cdef ModelHeader* header = <ModelHeader*>take(&reader, 1, sizeof(ModelHeader))
    if not header or header.flags > ALL_FLAGS:
        return GD_BAD_MODEL
    self.predictor.depth, self.flags = header.depth, header.flags
    if not read_layers(self, &reader) or not read_link(&self.predictor, header):
        return GD_BAD_MODEL
    if header.flags & HAS_CLASSES and not read_class_numbers(self, &reader):
        return GD_BAD_MODEL
    self.has_offset, self.has_names = header.flags & HAS_OFFSET, (header.flags & HAS_FEATURES) != 0
    show_counts(self)
    if self.has_names:
        status = read_features(self, &reader)
    self.class_names = reader.next
    for _ in range(self.class_count if status == GD_OK else 0):
        if not take_text(&reader):
            return GD_BAD_MODEL
    return GD_BAD_MODEL if status == GD_OK and reader.left else status


cdef gd_status check_envelope(const char* data, size_t size) noexcept nogil:
    """The magic number, the version and the checksum are in the same places in every version."""
    cdef uint32_t version, stored
    if size < MAGIC_BYTES + sizeof(version) + CHECKSUM_BYTES:
        return GD_BAD_MODEL
    if memcmp(data, b"GDMODEL\n", MAGIC_BYTES):
        return GD_BAD_MODEL
    memcpy(&version, data + MAGIC_BYTES, sizeof(version))
    memcpy(&stored, data + size - CHECKSUM_BYTES, CHECKSUM_BYTES)
    if not version or stored != checksum(data, size - CHECKSUM_BYTES):
        return GD_BAD_MODEL
    return GD_NEWER_MODEL if version > MODEL_VERSION else GD_OK


cdef public gd_status gd_model_load(const void* data, size_t size, Model** out) noexcept nogil:
    if not data or not out:
        return GD_NULL_POINTER
    cdef gd_status status = check_envelope(<const char*>data, size)
    if status != GD_OK:
        return status
    cdef Model* self = <Model*>calloc(1, sizeof(Model))
    status = read_model(self, data, size - CHECKSUM_BYTES) if self else GD_NO_MEMORY
    if status == GD_OK:
        out[0] = self
    else:
        gd_model_free(self)
    return status


cdef public void gd_model_free(Model* self) noexcept nogil:
    if self:
        free(self.content)
        free(self.features)
        free(<void*>self.ordered)
        free(self)


cdef public gd_status gd_model_get(
    const Model* self, const char* name, double* value
) noexcept nogil:
    if not self or not name or not value:
        return GD_NULL_POINTER
    return get_setting(&self.settings, name, value)
