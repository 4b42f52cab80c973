#include "model/gguf/info.hpp"
#include "quality/held_out_text.hpp"
#include "quality/reference.hpp"
#include "quantize/calibration/openings.hpp"
#include "quantize/stock.hpp"
#include "support/random_model.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/paths.hpp"
#include "util/process.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

namespace armdyno {
namespace {

using testing::Each;
using testing::Field;
using testing::HasSubstr;
using testing::SizeIs;

using Scoring = WithRandomModel;

std::set<std::string> runs_of_six_words(std::initializer_list<held_out::Texts> lists) {
  std::set<std::string> runs;
  for (const auto texts : lists) {
    for (const std::string_view text : texts) {
      auto words = split(text, ' ');
      std::erase(words, "");
      for (auto first = words.begin(); words.end() - first >= 6; ++first) {
        runs.insert(join({first, first + 6}, " "));
      }
    }
  }
  return runs;
}

TEST(HeldOutText, SharesNoSixWordsWithCalibrationText) {
  const std::array ready_made{calibration_prose(), calibration_languages()};
  const std::array long_text{held_out::long_text()};
  const auto calibration = runs_of_six_words({calibration_openings(), calibration_requests(), ready_made});
  for (const auto& run :
       runs_of_six_words({held_out::chat_prompts(), held_out::brief_prompts(), held_out::prose(),
                          held_out::fresh_prose(), held_out::code(), held_out::other_languages(), long_text})) {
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
    EXPECT_THROW(Predictor(context.get()).score(query), std::runtime_error);
  }
}

void expect_greedy_as_alone(llama_model& model, const std::vector<Passage>& passages) {
  const auto context = make_context(model, scoring_context_params(1024));
  for (const Passage& passage : passages) {
    size_t next = passage.first_generated;
    Predictor(context.get()).for_each_prediction(passage.tokens, passage.first_generated, [&](std::span<float> logits) {
      EXPECT_NEAR(logits[passage.tokens[next++]], logits[likeliest_token(logits)], 0.02);
    });
  }
}

TEST_F(Scoring, GreedyPassagesFromOneBatchAreWhatTheModelPredictsAlone) {
  const auto model = load_model(random_model(48).gguf);
  std::vector<Tokens> starts; // more than a batch holds, ending at different times, and some too long
  for (size_t length = 1; length < 50; ++length) {
    starts.push_back(text_tokens(*model, held_out::prose()[0].substr(length, length * 29 % 70)));
  }
  const auto passages = sample_passages(*model, starts, {.temperature = 0, .max_new_tokens = 40});
  EXPECT_THAT(passages, Each(Field(&Passage::tokens, SizeIs(testing::Le(48U)))));
  expect_greedy_as_alone(*model, passages);
}

TEST_F(Scoring, LongStartsStayWholeAndTheirSharedTokensChangeNothing) {
  const auto model = load_model(random_model(1024).gguf);
  const std::string text(held_out::long_text());
  std::vector<Tokens> starts{text_tokens(*model, text.substr(5, 800)), text_tokens(*model, "Short")};
  for (size_t index = 0; index < 44; ++index) { // one group wider than a batch, and one with a prefix over a batch
    starts.push_back(text_tokens(*model, (index < 40 ? text.substr(9, 120) : text.substr(0, 800)) +
                                             text.substr(index * 9, index % 7)));
  }
  const auto passages = sample_passages(*model, starts, {.temperature = 0, .max_new_tokens = 6});
  ASSERT_GT(starts.back().size(), 512U);
  for (size_t index = 0; index < starts.size(); ++index) {
    EXPECT_EQ(passages[index].first_generated, starts[index].size());
    EXPECT_EQ(common_prefix(passages[index].tokens, starts[index]), starts[index].size());
  }
  expect_greedy_as_alone(*model, passages);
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
  EXPECT_EQ(stock_file(model, "F32"), model.gguf);
  EXPECT_THROW(stock_file(model, "Q9"), InputError);
}

TEST_F(Scoring, KlIsWhatTheWholeVocabularyGives) {
  const SourceModel source = random_model();
  const fs::path quantized = stock_file(source, "Q4_0");
  const auto model = load_model(source.gguf);
  Tokens tokens = text_tokens(*model, held_out::prose()[0]);
  tokens.resize(90);
  const auto log_probs = [&](const fs::path& gguf) {
    const auto loaded = load_model(gguf);
    std::vector<double> all;
    Predictor(make_context(*loaded, scoring_context_params()).get()).for_each_prediction(tokens, 10, [&](auto logits) {
      const double sum =
          std::transform_reduce(logits.begin(), logits.end(), 0.0, std::plus(), [](double x) { return std::exp(x); });
      std::ranges::transform(logits, std::back_inserter(all), [&](double logit) { return logit - std::log(sum); });
    });
    return all;
  };
  const auto p = log_probs(source.gguf);
  const double exact =
      std::transform_reduce(p.begin(), p.end(), log_probs(quantized).begin(), 0.0, std::plus(),
                            [](double ours, double theirs) { return std::exp(ours) * (ours - theirs); });
  const auto context = make_context(*model, scoring_context_params());
  Predictor predictor(context.get());
  const Reference reference{"one passage", {record_passage(predictor, *model, "prose", tokens, 10)}};
  EXPECT_NEAR(score_file(reference, quantized).kl / (exact / 80), 1, 0.05);
  EXPECT_NEAR(original_quality(reference).perplexity, score_file(reference, quantized).original_perplexity, 1e-6);
}

TEST_F(Scoring, FewerBitsScoreWorseAndTheWorstTextCounts) {
  const SourceModel model = random_model(64);
  const auto reference = held_out_reference(model, {user_request("Why?")});
  const Quality coarse = score_file(*reference, stock_file(model, "Q4_0"));
  EXPECT_GT(coarse.kl, 20 * score_file(*reference, stock_file(model, "Q8_0")).kl);
  for (const char* text : {"prose", "chat", "user"}) {
    EXPECT_GE(coarse.kl, coarse.kl_by_text.at(text));
  }
  EXPECT_THAT(coarse.kl_by_text, testing::Contains(testing::Pair(testing::_, coarse.kl)));
  EXPECT_GT(coarse.kl_p99, coarse.kl_by_text.at("prose"));

  const Quality glimpse = score_file(*reference, stock_file(model, "Q4_0"), {1e-4, Depth::shallow});
  EXPECT_EQ(glimpse.tokens, 7); // one of each kind
  EXPECT_TRUE(std::isfinite(glimpse.kl_error));
  EXPECT_THROW(score_with(*reference, [](const ScoreQuery&) { return ScoreAnswer(); }), SystemError);

  const auto answers = compare_answers(model, stock_file(model, "Q4_0"));
  ASSERT_EQ(answers.size(), 3U);
  EXPECT_FALSE(answers[0].original.empty() || answers[0].quantized.empty());
}

TEST_F(Scoring, StopsEarlyOnlyOnceTheVerdictIsClear) {
  const SourceModel model = random_model(256);
  const auto reference = held_out_reference(model, {});
  const auto scored = [&](double max_kl) {
    return score_file(*reference, stock_file(model, "Q4_0"), {.until_clear_of = max_kl});
  };
  const Quality whole = scored(0);
  EXPECT_EQ(scored(whole.kl).tokens, whole.tokens);
  const Quality over = scored(whole.kl / 10);
  EXPECT_LT(over.tokens, whole.tokens / 5);
  EXPECT_GT(over.kl, whole.kl / 10);
  const Quality inside = scored(whole.kl * 10);
  EXPECT_LT(inside.tokens, whole.tokens / 2);
  EXPECT_NEAR(inside.kl / whole.kl, 1, 0.25);
  EXPECT_TRUE(inside.kl_by_text.contains("long"));
}

TEST_F(Scoring, RequestsAreScoredWholeAndAKvTypeIsSeenAtDepth) {
  const SourceModel model = random_model(4096);
  Request request = user_request(held_out::long_text().substr(0, 3500));
  request.body = request_body(request, {{"max_tokens", 5}});
  const auto reference = held_out_reference(model, {request});
  const Tokens prompt = ChatTemplate(*load_vocabulary(model.gguf)).tokens(request);
  const ScoreQuery& user = reference->passages.back().query;
  EXPECT_EQ(common_prefix(user.tokens, prompt), prompt.size());
  EXPECT_EQ(std::pair(size_t(user.first_scored), user.tokens.size()), std::pair(prompt.size(), prompt.size() + 5));
  EXPECT_GE(scoring_context(*reference), std::max<int>(user.tokens.size(), 2049));
  EXPECT_EQ(scoring_context(*reference, Depth::shallow), 512);

  EXPECT_FALSE(score_file(*reference, model.gguf, device_share(0.01, GGML_TYPE_F16, "")).kl_by_text.contains("long"));
  const ScoreOptions share = device_share(0.01, GGML_TYPE_Q4_0, "");
  const Quality here = score_file(*reference, model.gguf, share);
  const Quality there = score_file(*reference, model.gguf, share, GGML_TYPE_Q4_0);
  EXPECT_GT(there.tokens, 768);
  EXPECT_GT(there.kl_by_text.at("long"), 1e-5 + 100 * here.kl_by_text.at("long"));

  EXPECT_THAT([&] { held_out_reference(random_model(256), {request}); },
              testing::ThrowsMessage<InputError>(HasSubstr("the model was trained on 256")));
}

TEST(DeviceKl, WhatIsLostAtDepthIsNotHiddenByAWorseText) {
  const Quality whole{.kl = 0.04, .kl_by_text = {{"long", 0.03}}};
  const Quality here{.kl = 0.09, .kl_by_text = {{"long", 0.03}}};
  EXPECT_DOUBLE_EQ(kl_on_device(whole, here, {.kl = 0.09, .kl_by_text = {{"long", 0.07}}}), 0.07);
  EXPECT_DOUBLE_EQ(kl_on_device(whole, here, {.kl = 0.10}), 0.05);
}

TEST_F(Scoring, NothingTurnsNanIntoANumber) {
  const SourceModel broken = random_model(16, "", NAN);
  EXPECT_THAT([&] { held_out_reference(broken, {}); }, testing::ThrowsMessage<InputError>(HasSubstr("not finite")));
  const auto reference = held_out_reference(random_model(16), {});
  EXPECT_THROW(score_file(*reference, broken.gguf), NotFinite);
  const Scorer nan = [](const ScoreQuery& query) {
    return ScoreAnswer{std::vector(query.probes.size(), NAN), Tokens(query.tokens.size() - query.first_scored)};
  };
  EXPECT_THROW(score_with(*reference, nan), NotFinite);
}

TEST_F(Scoring, TheReferenceOutlastsTheDateAndItsKeyFollowsWhatItHolds) {
  const SourceModel model = random_model(24, "{{ strftime_now('%d') }}{{ messages[-1].content }}");
  const auto key_in = [&](const char* zone, const std::vector<Request>& requests) {
    setenv("TZ", zone, 1);
    return held_out_reference(model, requests)->key;
  };
  const std::string key = key_in("EAST-12", {user_request("A")});
  EXPECT_EQ(key_in("WEST+12", {{.body = user_request("A").body, .line = 9}}), key);
  EXPECT_NE(key_in("EAST-12", {user_request("B")}), key);
  setenv("ARMDYNO_CACHE", path("another cache").c_str(), 1);
  EXPECT_NE(key_in("WEST+12", {user_request("A")}), key);
  unsetenv("TZ");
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
  const auto context = make_context(*model, scoring_context_params());
  Predictor predictor(context.get());
  const Reference reference{"one chunk", {record_passage(predictor, *model, "prose", tokens, 257)}};
  EXPECT_GT(text_tokens(*model, held_out::long_text()).size(), 2048U);
  const double ours = score_file(reference, quantized).kl;
  RecordProperty("ratio", std::to_string(ours / theirs));
  EXPECT_NEAR(ours / theirs, 1, 0.05);
}

} // namespace
} // namespace armdyno
