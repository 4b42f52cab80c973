/* app MODEL PROMPT_TOKENS GENERATE_TOKENS TURNS: prints one line of JSON for each chat turn. */
#include "armdyno_settings.h"

static void fail(const char *why) {
  fprintf(stderr, "app: %s\n", why);
  exit(1);
}

/* Returns tokens a second. */
static double feed(struct llama_context *context, llama_token *tokens, int count, int at_once) {
  const int64_t start = llama_time_us();
  for (int done = 0; done < count; done += at_once) {
    if (!armdyno_decode(context, tokens + done, count - done < at_once ? count - done : at_once)) {
      fail("cannot decode");
    }
    llama_synchronize(context);
  }
  return count * 1e6 / (double)(llama_time_us() - start);
}

int main(int argc, char **argv) {
  if (argc != 5) {
    fail("usage: app MODEL PROMPT_TOKENS GENERATE_TOKENS TURNS");
  }
  const int prompt = atoi(argv[2]), generate = atoi(argv[3]), turns = atoi(argv[4]);

  const struct armdyno_settings settings = armdyno_settings_for_this_device();
  if (!armdyno_load_backend(&settings, NULL)) {
    fail("no CPU backend");
  }
  llama_backend_init();
  struct llama_model *model = llama_model_load_from_file(argv[1], armdyno_model_params(&settings));
  struct llama_context *context = model ? llama_init_from_model(model, armdyno_context_params(&settings)) : NULL;
  if (!context) {
    fail("cannot load the model");
  }
  const struct armdyno_threads threads = armdyno_attach_threads(&settings, context);

  llama_token *tokens = malloc(sizeof *tokens * (size_t)(prompt + generate));
  for (int i = 0; i < prompt + generate; ++i) {
    tokens[i] = rand() % llama_vocab_n_tokens(llama_model_get_vocab(model));
  }
  for (int turn = 0; turn < turns; ++turn) {
    llama_memory_clear(llama_get_memory(context), false);
    const double prefill = feed(context, tokens, prompt, (int)llama_n_batch(context));
    const double decode = feed(context, tokens + prompt, generate, 1);
    printf("{\"measured\": %s, \"threads\": %d, \"batch_threads\": %d, \"ctx\": %u, \"ubatch\": %u, "
           "\"prefill_tok_s\": %f, \"decode_tok_s\": %f}\n",
           settings.measured_on ? "true" : "false", llama_n_threads(context), llama_n_threads_batch(context),
           llama_n_ctx(context), llama_n_ubatch(context), prefill, decode);
  }

  free(tokens);
  llama_free(context);
  armdyno_free_threads(threads);
  llama_model_free(model);
  return 0;
}
