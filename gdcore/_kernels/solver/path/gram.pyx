# The Gram matrix of a working set. A change of the set computes only the rows of new columns.
#
# An entry's bits do not depend on when it was computed, so a resumed run may compute them all.

cdef extern from *:
    # As a share of the diagonal. A step along dependent columns then ends at the first zero.
    const double GRAM_DAMPING "1e-12"

cdef struct Renumbering:  # of a new set's columns, for a request that has the fresh ones first
    int64_t fresh
    int64_t* columns     # in the request's order
    int64_t* places      # of those, in the set
    int64_t* old_places  # of the set's columns, or -1


cdef void close_gram(Gram* gram) noexcept nogil:
    release(&gram.owner)
    memset(gram, 0, sizeof(Gram))


cdef void match_columns(const Gram* old, const WorkingSet* set, Renumbering* r) noexcept nogil:
    cdef int64_t i, k, place = 0, old_size = old.quadratic.matrix.size
    cdef bint is_old
    for i in range(set.count):
        while place < old_size and old.columns[place] < set.columns[i]:
            place += 1
        is_old = place < old_size and old.columns[place] == set.columns[i]
        k = set.count - 1 - (i - r.fresh) if is_old else r.fresh
        r.columns[k], r.places[k], r.old_places[i] = set.columns[i], i, place if is_old else -1
        r.fresh += not is_old


cdef void carry_entries(const Gram* old, Gram* new, const int64_t* old_places) noexcept nogil:
    cdef const double* source
    cdef double* target
    cdef int64_t i, j, size = new.quadratic.matrix.size
    for i in range(size):
        if old_places[i] >= 0:
            source = row_of(&old.quadratic.matrix, old_places[i])
            target, new.diagonal[i] = row_of(&new.quadratic.matrix, i), old.diagonal[old_places[i]]
            for j in range(size):
                target[j] = source[max(old_places[j], 0)]


cdef void add_columns(LinearSolver* m, Gram* gram, const Renumbering* r) noexcept nogil:
    """Fills the rows and columns of the fresh ones. The factor's room holds their products."""
    cdef const Square* matrix = &gram.quadratic.matrix
    cdef const double* means = m.columns.mean if m.shape.intercept else m.columns.zeros
    cdef double* products = gram.quadratic.factor.values
    cdef int64_t i, k, size = matrix.size
    cdef double entry
    cdef Request request = new_request(GRAM, NULL)
    request.columns = r.columns if r.fresh < m.shape.width else NULL
    request.count, request.leading, request.shift = size, r.fresh, m.columns.shift
    for k in range(r.fresh if r.fresh and ask(m, &request, products) else 0):
        for i in range(k, size):
            entry = fma(-means[r.columns[k]], means[r.columns[i]], products[k * (size + 1) + i])
            row_of(matrix, r.places[k])[r.places[i]] = entry
            row_of(matrix, r.places[i])[r.places[k]] = entry
        gram.diagonal[r.places[k]] = (1 + GRAM_DAMPING) * diagonal_of(matrix, r.places[k])


cdef void update_gram(Screen* s) noexcept nogil:
    """Brings it to the present working set, without a factor. If that fails, it stays as it was."""
    cdef int64_t size = s.set.count, length = size * sizeof(int64_t)
    cdef bint has_size = s.gram.columns != NULL and size == s.gram.quadratic.matrix.size
    if has_size and memcmp(s.gram.columns, s.set.columns, length) == 0:
        return
    cdef Gram new
    cdef Renumbering r
    memset(&new, 0, sizeof(Gram))
    # The factor has room for an eighth more than the columns, for those that it has dropped.
    open_quadratic(&new.owner, &new.quadratic, whole_vectors(size + size // 8 + 1))
    new.quadratic.matrix.size, new.quadratic.factor.size = size, 0
    new.diagonal = new_vector(&new.owner, size)
    new.columns = <int64_t*>reserve(&new.owner, 4 * length)
    if has_memory(s.whole, &new.owner):
        memcpy(new.columns, s.set.columns, length)
        r = Renumbering(0, new.columns + size, new.columns + 2 * size, new.columns + 3 * size)
        match_columns(&s.gram, &s.set, &r)
        carry_entries(&s.gram, &new, r.old_places)
        add_columns(s.whole, &new, &r)
    if s.whole.solver.status == OK:
        s.gram, new = new, s.gram
    release(&new.owner)
