# A network's scores for many rows, which threads share. `predict.pyx` takes one row at a time.

cdef struct NetworkScores:
    const real** parameters  # each layer's coefs, and then its biases
    real* scores             # as (rows, outputs)


cdef double write_chunk_scores(Chunk* chunk, const void* context) noexcept nogil:
    """A `ChunkTask` for a `NetworkScores`."""
    cdef const NetworkScores* query = <const NetworkScores*>context
    cdef const Layer* last = output_layer(chunk)
    cdef real* scores = query.scores + chunk.start * last.units
    for k in range(chunk.network.depth):
        chunk.layers[k].coefs = query.parameters[2 * k]
        chunk.layers[k].biases = query.parameters[2 * k + 1]
    forward_layers(chunk, chunk.network.depth)
    for i in range(chunk.count):
        for k in range(last.units):
            scores[i * last.units + k] = chunk.lines[last.first + k][i] + last.biases[k]
    return 0


cdef Status score_network(Job* job, const void** parameters, void* scores) noexcept nogil:
    """The job's problem is a `Network`, whose targets need only their number."""
    cdef NetworkScores query = NetworkScores(<const real**>parameters, <real*>scores)
    cdef double nothing
    job.threads = threads_for(job, <double>job.problem.rows * job.problem.cost)
    cdef Status status = sum_chunks(job, write_chunk_scores, &query, &nothing)
    release(job)
    return status
