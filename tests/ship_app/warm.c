/* warm MODEL STATE PREFIX_TOKENS FIRST_TOKEN UBATCH RESUMES: starts warm, then decodes a few more tokens with so many
 * resumes before each. Prints how it started, the last logits, and how many threads it ends with. */
#include "armdyno_settings.h"

static int thread_count(void) {
  char line[256];
  int count = 0;
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) {
    sscanf(line, "Threads: %d", &count);
  }
  fclose(status);
  return count;
}

int main(int argc, char **argv) {
  static const char *starts[] = {"failed", "unsaved", "saved", "restored"};
  static llama_token tokens[8192];
  struct armdyno_settings settings = armdyno_settings_for_this_device();
  if (argc != 7 || !armdyno_load_backend(&settings, getenv("LIBRARY_DIR"))) {
    return 2;
  }
  const int count = atoi(argv[3]);
  settings.ubatch = (uint32_t)atoi(argv[5]);
  settings.threads = 1;
  settings.batch_threads = atoi(argv[6]) > 0 ? 2 : 1;
  llama_backend_init();
  struct llama_model *model = llama_model_load_from_file(argv[1], armdyno_model_params(&settings));
  struct llama_context *context = llama_init_from_model(model, armdyno_context_params(&settings));
  struct armdyno_threads threads = armdyno_attach_threads(&settings, context);

  for (int i = 0; i < count; ++i) {
    tokens[i] = i < 2 ? 10 + i : (atoi(argv[4]) + 7 * i) % 200;
  }
  const enum armdyno_start start = armdyno_start_warm(&settings, context, argv[2], tokens, count);
  const int held = llama_memory_seq_pos_max(llama_get_memory(context), 0) + 1;
  for (int step = 0; step < 4; ++step) {
    for (int resume = 0; resume < atoi(argv[6]); ++resume) {
      armdyno_renew_threads(&settings, context, &threads);
    }
    if (!armdyno_decode(context, tokens + step, 1 + step % 2)) {
      return 1;
    }
    armdyno_free_old_threads(&threads);
  }
  printf("{\"start\": \"%s\", \"held\": %d, \"threads\": %d, \"logits\": [", starts[start], held, thread_count());
  for (int token = 0; token < llama_vocab_n_tokens(llama_model_get_vocab(model)); ++token) {
    printf("%s%.9g", token > 0 ? ", " : "", llama_get_logits_ith(context, -1)[token]);
  }
  puts("]}");

  llama_free(context);
  armdyno_free_threads(threads);
  llama_model_free(model);
  return 0;
}
