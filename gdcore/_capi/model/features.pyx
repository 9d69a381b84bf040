# The features of a model of a table: their names, and the coding of a row.

cdef int compare_features(const void* first, const void* second) noexcept nogil:
    """Of pointers to features: by column, kind and level."""
    cdef const gd_feature* a = (<const gd_feature**>first)[0]
    cdef const gd_feature* b = (<const gd_feature**>second)[0]
    cdef int order = strcmp(a.column, b.column)
    if order or a.kind != b.kind:
        return order if order else <int>a.kind - <int>b.kind
    return strcmp(a.level, b.level) if a.kind == GD_LEVEL else 0


cdef int64_t rank_of(const Model* self, const gd_feature* wanted) noexcept nogil:
    """How many features are ordered before this one, which the model need not have."""
    cdef int64_t middle, low = 0, high = self.feature_count
    while low < high:
        middle = (low + high) // 2
        if compare_features(&self.ordered[middle], &wanted) < 0:
            low = middle + 1
        else:
            high = middle
    return low


cdef const gd_feature* find_feature(
    const Model* self, gd_feature_kind kind, const char* column, const char* level
) noexcept nogil:
    cdef gd_feature wanted = gd_feature(NULL, column, level, kind, 0)
    cdef const gd_feature* key = &wanted
    cdef int64_t rank = rank_of(self, key)
    if rank == self.feature_count or compare_features(&self.ordered[rank], &key):
        return NULL
    return self.ordered[rank]


cdef public gd_status gd_model_feature(
    const Model* self, int64_t index, gd_feature* out
) noexcept nogil:
    if not self or not out:
        return GD_NULL_POINTER
    if not 0 <= index < self.feature_count:
        return GD_BAD_VALUE
    out[0] = self.features[index]
    return GD_OK


cdef public gd_status gd_model_find(
    const Model* self, gd_feature_kind kind, const char* column, const char* level, int64_t* index
) noexcept nogil:
    if not self or not column or not index or (kind == GD_LEVEL and not level):
        return GD_NULL_POINTER
    if <unsigned int>kind > GD_MISSING:
        return GD_BAD_VALUE
    cdef const gd_feature* found = find_feature(self, kind, column, level)
    if not found:
        return GD_UNKNOWN_NAME
    index[0] = found - self.features
    return GD_OK


cdef public gd_status gd_model_set_number(
    const Model* self, double* row, const char* column, double value
) noexcept nogil:
    if not self or not row or not column:
        return GD_NULL_POINTER
    cdef const gd_feature* number = find_feature(self, GD_NUMBER, column, NULL)
    cdef const gd_feature* indicator = find_feature(self, GD_MISSING, column, NULL)
    if not number:
        return GD_UNKNOWN_NAME
    cdef double filled = number.fill if isnan(value) else value
    if not isfinite(filled):
        return GD_NOT_FINITE
    row[number - self.features] = filled
    if indicator:
        row[indicator - self.features] = isnan(value) != 0
    return GD_OK


cdef public gd_status gd_model_set_level(
    const Model* self, double* row, const char* column, const char* level
) noexcept nogil:
    if not self or not row or not column:
        return GD_NULL_POINTER
    cdef gd_feature start = gd_feature(NULL, column, NULL, GD_NUMBER, 0)
    cdef gd_feature end = gd_feature(NULL, column, NULL, <gd_feature_kind>(<int>GD_MISSING + 1), 0)
    cdef int64_t rank, first = rank_of(self, &start), last = rank_of(self, &end)
    if first == last or self.ordered[first].kind == GD_NUMBER:
        return GD_UNKNOWN_NAME
    cdef const gd_feature* feature
    cdef gd_feature_kind kind = GD_LEVEL if level else GD_MISSING
    cdef const gd_feature* own = find_feature(self, kind, column, level)
    if own != NULL and own.fill == 0 and (self.flags & TAKES_UNSEEN) != 0:  # no training rows
        own = NULL
    cdef bint may_average = self.flags & (TAKES_UNSEEN if level else TAKES_MISSING)
    if not own and (not may_average or isnan(self.ordered[first].fill)):
        return GD_BAD_LEVEL
    for rank in range(first, last):
        feature = self.ordered[rank]
        row[feature - self.features] = <double>(feature == own) if own else feature.fill
    return GD_OK
