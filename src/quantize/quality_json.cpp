#include "quantize/quality.hpp"
#include "util/json.hpp"

namespace armdyno {

ARMDYNO_DEFINE_JSON(Quality, kl, kl_error, kl_p99, kl_by_text, top_token_agreement, perplexity, original_perplexity,
                    tokens)
ARMDYNO_DEFINE_JSON(Answer, prompt, original, quantized)

} // namespace armdyno
