/* The library's static texts. They are in C, since Cython has no constant tables. */

#define GDK_QUOTE(word) #word
#define GDK_TEXT(macro) GDK_QUOTE(macro)

const char *gd_version(void) { return GDK_TEXT(GDK_VERSION_WORD); }

static const char *const status_texts[] = {
    [GD_OK] = "success",
    [GD_NULL_POINTER] = "a required pointer is null",
    [GD_UNKNOWN_NAME] = "no such rule or loss, or no such setting or feature on this handle",
    [GD_BAD_VALUE] = "a value is out of range, or the setting is read-only",
    [GD_BAD_ARRAY] = "an array is not aligned for its type, or overlaps another",
    [GD_BAD_TARGET] = "y holds a value that the loss does not take",
    [GD_BAD_STATE] = "the buffer is too short or damaged, or holds no state that this version can "
        "read",
    [GD_BAD_ISA] = "GDCORE_ISA names an instruction set that this machine does not run",
    [GD_MISMATCH] = "the optimizer's rule, type or size differs from the state's or the problem's, "
        "or a setting would change the size of a problem's arrays",
    [GD_UNSUPPORTED] = "gd_minimize takes neither state_bits, nor bounds with schedulefree, "
        "nor l1 with rprop, centered or a momentum of 1; "
        "or this kind of problem or loss does not take the array, or the call",
    [GD_NO_MEMORY] = "there is not enough memory",
    [GD_NOT_FINITE] = "an array, or the loss or its gradient at the start, holds a NaN or an "
        "infinity",
    [GD_DIVERGED] = "the loss is not finite, or is far above its start; lower lr or scale the "
        "features",
    [GD_CALLBACK_FAILED] = "the callback returned a value other than 0, or left its outputs "
        "unwritten",
    [GD_STOPPED_SHORT] = "short of the optimum: max_steps ran out, no step lowers the loss, or a "
        "parameter has ceased to affect it",
    [GD_NO_OPTIMUM] = "there is no finite optimum, as with separable classes; set l2, or bounds",
    [GD_NEEDS_F64] = "float32 cannot hold the optimum; use GD_F64, centre the columns, or raise l2",
    [GD_INTERRUPTED] = "the progress callback stopped the run",
    [GD_BAD_INDEX] = "a CSR index is outside the matrix, or the rows' starts do not rise from 0",
    [GD_BAD_SCALE] = "the squares of a column overflow or underflow float64; rescale it",
    [GD_BAD_MODEL] = "the bytes are not an exported model, or are cut short or damaged",
    [GD_NEWER_MODEL] = "the model was exported in a later format; upgrade this library",
    [GD_NEEDS_OFFSET] = "the model was fitted with an offset, so give one to predict",
    [GD_BAD_LEVEL] = "the level is new or missing, and the model was not fitted to take that",
    [GD_BUSY] = "a run is under way on this handle; stop it first, from its progress callback",
    [GD_UNDETERMINED] = "the data do not determine every error: a parameter is unused, on its "
        "bound or made up for by others, or the weights sum to no more than the parameters' number",
};

const char *gd_status_text(gd_status status) {
    size_t count = sizeof status_texts / sizeof *status_texts;
    return (size_t)status < count ? status_texts[status] : "not a gdcore status";
}
