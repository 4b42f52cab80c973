#include "model/gguf/info.hpp"
#include "quality/held_out_text.hpp"
#include "quality/reference.hpp"
#include "quantize/calibration/openings.hpp"
#include "quantize/stock.hpp"
#include "support/random_model.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/parallel.hpp"
#include "util/paths.hpp"
#include "util/process.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

namespace armdyno {
namespace {

using testing::HasSubstr;

using Scoring = WithRandomModel;

std::set<std::string> runs_of_four_words(std::initializer_list<held_out::Texts> lists) {
  std::set<std::string> runs;
  for (const auto texts : lists) {
    for (const std::string_view text : texts) {
      auto words = split(text, ' ');
      std::erase(words, "");
      for (size_t last = 3; last < words.size(); ++last) {
        runs.insert(fmt::format("{} {} {} {}", words[last - 3], words[last - 2], words[last - 1], words[last]));
      }
    }
  }
  return runs;
}

TEST(HeldOutText, SharesNoFourWordsWithCalibrationText) {
  const std::array languages{calibration_languages()};
  const auto calibration = runs_of_four_words({calibration_openings(), calibration_requests(), languages});
  for (const auto& run : runs_of_four_words({held_out::chat_prompts(), held_out::brief_prompts(), held_out::prose(),
                                             held_out::code(), held_out::other_languages()})) {
    EXPECT_FALSE(calibration.contains(run)) << run;
  }
}

TEST(LogProbs, MatchTheStandardLibraryAtEveryLength) {
  std::mt19937 random(1);
  for (const size_t size : {1, 2, 3, 4, 5, 255, 257, 262145}) {
    std::vector<float> logits(size);
    std::ranges::generate(logits, [&] { return std::normal_distribution<float>(100, 6)(random); });
    logits.push_back(-INFINITY);
    const auto largest = std::ranges::max_element(logits);
    double sum = 0;
    for (const float logit : logits) {
      sum += std::exp(static_cast<double>(logit) - *largest);
    }
    EXPECT_EQ(likeliest_token(logits), largest - logits.begin());
    EXPECT_NEAR(log_sum_exp(logits, *largest), *largest + std::log(sum), 2e-5);
    EXPECT_NEAR(exponentiate(logits, *largest) / sum, 1, 1e-5);
    EXPECT_EQ(logits.back(), 0);
  }
}

TEST_F(Scoring, MalformedQueriesAreRefused) {
  const auto model = load_model(random_model().gguf);
  const auto context = make_context(*model, scoring_context_params());
  for (const ScoreQuery& query : std::vector<ScoreQuery>{{{1, 5}, 0, {5, 5}},
                                                         {{1, 5}, 2, {}},
                                                         {{1, 5, 6}, 1, {5, 5, 5}},
                                                         {{1, 99999}, 1, {5}},
                                                         {{1, 5}, 1, {-1}},
                                                         {Tokens(600, 5), 599, {5}}}) {
    EXPECT_THROW(score_tokens(context.get(), query), std::runtime_error);
  }
}

TEST_F(Scoring, GreedyPassagesFromOneBatchAreWhatTheModelPredictsAlone) {
  const auto model = load_model(random_model(48).gguf);
  std::vector<Tokens> starts; // more than a batch holds, ending at different times, and some too long
  for (size_t length = 1; length < 50; ++length) {
    starts.push_back(text_tokens(*model, held_out::prose()[0].substr(length, length * 29 % 70)));
  }
  const auto context = make_context(*model, scoring_context_params());
  for (const Passage& passage : sample_passages(*model, starts, {.temperature = 0, .max_new_tokens = 40})) {
    ASSERT_LE(passage.tokens.size(), 48U);
    size_t next = passage.first_generated;
    for_each_prediction(context.get(), passage.tokens, passage.first_generated, [&](std::span<float> logits) {
      EXPECT_NEAR(logits[passage.tokens[next++]], logits[likeliest_token(logits)], 0.02);
    });
  }
}

TEST_F(Scoring, SamplingFollowsTheSeedAndKeepsTheStopToken) {
  const auto model = load_model(random_model().gguf);
  const std::vector starts(64, text_tokens(*model, ""));
  const auto sample = [&](uint32_t seed) {
    std::vector<Tokens> sampled;
    for (const Passage& passage :
         sample_passages(*model, starts, {.seed = seed, .temperature = 5, .min_new_tokens = 5, .max_new_tokens = 30})) {
      EXPECT_EQ(passage.stopped, passage.tokens.back() == 2);
      EXPECT_GT(passage.tokens.size(), 6U);
      EXPECT_TRUE(passage.stopped || passage.tokens.size() == 31);
      sampled.push_back(passage.tokens);
    }
    return sampled;
  };
  const auto first = sample(1);
  EXPECT_EQ(first, sample(1));
  EXPECT_NE(first, sample(2));
  EXPECT_NE(first[0], first[1]);
  EXPECT_TRUE(std::ranges::any_of(first, [](const Tokens& tokens) { return tokens.back() == 2; }));
}

TEST_F(Scoring, StockRecipesAreTheTypesInStockFiles) {
  const SourceModel model = random_model();
  for (const char* type : {"Q4_0", "Q4_K_M", "q5_k_s", "Q8_0"}) {
    Recipe written;
    for (const GgufTensor& tensor : read_gguf_info(stock_file(model, type)).tensors) {
      if (tensor.rows > 1) {
        written[tensor.name] = tensor.type;
      }
    }
    EXPECT_EQ(stock_recipe(model, type), written) << type;
  }
  EXPECT_EQ(stock_file(model, "F16"), model.gguf);
  EXPECT_THROW(stock_file(model, "Q9"), InputError);
}

TEST_F(Scoring, FewerBitsScoreWorseAndTheOriginalScoresZero) {
  const SourceModel model = random_model(32);
  const auto reference = held_out_reference(model, {user_request(held_out::prose()[1])});
  const Quality same = score_file(*reference, model.gguf);
  const Quality recorded = original_quality(*reference);
  EXPECT_EQ(recorded.kl, 0);
  EXPECT_EQ(recorded.top_token_agreement, 1);
  EXPECT_EQ(recorded.tokens, same.tokens);
  EXPECT_NEAR(recorded.perplexity, same.perplexity, 1e-4 * same.perplexity);
  EXPECT_LT(same.kl, 1e-8);
  EXPECT_EQ(same.top_token_agreement, 1);
  EXPECT_NEAR(same.perplexity / same.original_perplexity, 1, 1e-5);

  const Quality coarse = score_file(*reference, stock_file(model, "Q4_0"));
  EXPECT_GT(coarse.kl, 20 * score_file(*reference, stock_file(model, "Q8_0")).kl);
  const auto& by_text = coarse.kl_by_text;
  EXPECT_EQ(coarse.kl, std::max({by_text.at("prose"), by_text.at("chat"), by_text.at("user")}));
  EXPECT_GT(coarse.kl_p99, by_text.at("prose"));

  const Quality glimpse = score_file(*reference, stock_file(model, "Q4_0"), 0.001);
  EXPECT_EQ(glimpse.tokens, 5); // one of each kind
  EXPECT_TRUE(std::isfinite(glimpse.kl_error));
  EXPECT_THROW(score_with(*reference, [](const ScoreQuery&) { return ScoreAnswer(); }), SystemError);

  const auto answers = compare_answers(model, stock_file(model, "Q4_0"));
  ASSERT_EQ(answers.size(), 3U);
  EXPECT_FALSE(answers[0].original.empty() || answers[0].quantized.empty());
}

TEST_F(Scoring, TheReferenceComesFromTheCacheUnlessThatIsDamaged) {
  SourceModel model = random_model(16);
  const std::string key = held_out_reference(model, {})->key;
  const fs::path gguf = std::exchange(model.gguf, "gone.gguf");
  EXPECT_EQ(held_out_reference(model, {})->key, key);

  model.gguf = gguf;
  for (const auto& entry : fs::directory_iterator(cache_dir() / "quality")) {
    fs::resize_file(entry, entry.file_size() / 2);
  }
  EXPECT_EQ(held_out_reference(model, {})->key, key);
}

TEST_F(Scoring, KlOfSmolLM2AgreesWithLlamaPerplexity) {
  const SourceModel source = prepare_model("HuggingFaceTB/SmolLM2-135M-Instruct");
  const fs::path quantized = stock_file(source, "Q4_0");
  std::string text;
  for (const std::string_view passage : held_out::prose()) {
    text += passage;
  }
  write_file(path("text"), text);
  const auto llama_perplexity = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"build/engine/host/bin/llama-perplexity", "-c", "512", "-b", "512", "-t",
                                         std::to_string(host_threads()), "--kl-divergence-base", path("logits")});
    const auto result = run_command(arguments, Seconds(1800));
    EXPECT_EQ(result.exit_code, 0) << result.err;
    return result.out + result.err;
  };
  llama_perplexity({"-m", source.gguf, "-f", path("text"), "--chunks", "1"});
  const std::string label = "Mean    KLD:";
  std::string output;
  // It may exit before its logging thread has written the result.
  for (int attempt = 0; attempt < 20 && output.find(label) == std::string::npos; ++attempt) {
    output = llama_perplexity({"-m", quantized, "--kl-divergence"});
  }
  ASSERT_THAT(output, HasSubstr(label));
  const double theirs = std::stod(output.substr(output.find(label) + label.size()));

  const auto model = load_model(source.gguf);
  Tokens tokens = text_tokens(*model, text);
  tokens.resize(512);
  const Reference reference{
      "one chunk", {record_passage(make_context(*model, scoring_context_params()).get(), "prose", tokens, 257)}};
  const double ours = score_file(reference, quantized).kl;
  RecordProperty("ratio", std::to_string(ours / theirs));
  EXPECT_NEAR(ours / theirs, 1, 0.05);
}

} // namespace
} // namespace armdyno
