# The Gram matrix of a working set. A change of the set computes only the rows of new columns.
#
# An entry's bits do not depend on when it was computed, so a resumed run may compute them all.

cdef extern from *:
    # As a share of the diagonal. A step along dependent columns then ends at the first zero.
    const double GRAM_DAMPING "1e-12"


cdef void open_gram(Gram* gram, const WorkingSet* set) noexcept nogil:
    """Reserves an eighth more than the columns, for those that the factor has dropped."""
    memset(gram, 0, sizeof(Gram))
    open_quadratic(&gram.owner, &gram.quadratic, whole_vectors(set.count + set.count // 8 + 1))
    gram.quadratic.matrix.size, gram.quadratic.factor.size = set.count, 0
    gram.diagonal = new_vector(&gram.owner, set.count)
    gram.columns = <int64_t*>reserve(&gram.owner, set.count * sizeof(int64_t))
    if not gram.owner.out_of_memory:
        memcpy(gram.columns, set.columns, set.count * sizeof(int64_t))


cdef void close_gram(Gram* gram) noexcept nogil:
    release(&gram.owner)
    memset(gram, 0, sizeof(Gram))


cdef void match_columns(const Gram* source, const Gram* target, int64_t* places) noexcept nogil:
    """For each of the source's columns, its place in the target, or -1."""
    cdef int64_t i, place = 0, size = target.quadratic.matrix.size
    for i in range(source.quadratic.matrix.size):
        while place < size and target.columns[place] < source.columns[i]:
            place += 1
        places[i] = place if place < size and target.columns[place] == source.columns[i] else -1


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


cdef void carry_factor(const Gram* old, Gram* new, const int64_t* new_places) noexcept nogil:
    """Keeps the factor as far as its variables are still there: any leading part is a factor."""
    cdef const Quadratic* source = &old.quadratic
    cdef Quadratic* target = &new.quadratic
    cdef int64_t i, size = 0
    while size < min(source.factor.size, target.factor.pitch):
        if is_factored(source, size) and new_places[source.free[size]] < 0:
            break
        target.free[size] = max(new_places[source.free[size]], 0)
        size += 1
    for i in range(size):
        copy(row_of(&target.factor, i) + i, row_of(&source.factor, i) + i, size - i)
    target.factor.size = size


cdef void add_columns(
    LinearSolver* m, Gram* gram, const int64_t* old_places, Job* owner
) noexcept nogil:
    """Fills the rows and columns that have no old place."""
    cdef const Square* matrix = &gram.quadratic.matrix
    cdef int64_t i, k, fresh = 0, size = matrix.size, pitch = size + 1
    for i in range(size):
        fresh += old_places[i] < 0
    cdef int64_t* places = <int64_t*>reserve(owner, size * sizeof(int64_t))  # the fresh ones first
    cdef int64_t* columns = <int64_t*>reserve(owner, size * sizeof(int64_t))
    cdef double* products = new_vector(owner, fresh * pitch)
    cdef double* means = new_vector(owner, size)
    cdef int64_t next_fresh = 0, next_old = fresh
    for i in range(size if has_memory(m, owner) else 0):
        k = next_fresh if old_places[i] < 0 else next_old
        next_fresh, next_old = next_fresh + (k < fresh), next_old + (k >= fresh)
        places[k], columns[k] = i, gram.columns[i]
        means[k] = m.columns.mean[columns[k]] if m.shape.intercept else 0
    cdef Request request = new_request(GRAM, NULL)
    request.columns = columns if fresh < m.shape.width else NULL
    request.count, request.leading, request.shift = size, fresh, m.columns.shift
    for k in range(fresh if fresh and ask(m, &request, products) else 0):
        add_multiple(products + k * pitch + k, -means[k], means + k, size - k)
        for i in range(k, size):
            row_of(matrix, places[k])[places[i]] = products[k * pitch + i]
            row_of(matrix, places[i])[places[k]] = products[k * pitch + i]
        gram.diagonal[places[k]] = (1 + GRAM_DAMPING) * products[k * pitch + k]


cdef void update_gram(Screen* s) noexcept nogil:
    """Brings it to the present working set. If that fails, it stays as it was."""
    cdef Gram* old = &s.gram
    cdef int64_t size = s.set.count, old_size = old.quadratic.matrix.size
    if size == old_size and memcmp(old.columns, s.set.columns, size * sizeof(int64_t)) == 0:
        return
    cdef Gram new
    cdef Job scratch
    memset(&scratch, 0, sizeof(Job))
    cdef int64_t* places = <int64_t*>reserve(&scratch, (size + old_size) * sizeof(int64_t))
    open_gram(&new, &s.set)
    if has_memory(s.whole, &new.owner) and has_memory(s.whole, &scratch):
        match_columns(&new, old, places)
        match_columns(old, &new, places + size)
        carry_entries(old, &new, places)
        carry_factor(old, &new, places + size)
        add_columns(s.whole, &new, places, &scratch)
    if s.whole.solver.status == OK:
        old[0], new = new, old[0]
    release(&new.owner)
    release(&scratch)
