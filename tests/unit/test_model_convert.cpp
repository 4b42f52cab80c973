#include "model/convert/floats.hpp"
#include "model/convert/safetensors.hpp"
#include "model/hub/address.hpp"
#include "model/hub/http.hpp"
#include "model/source/model_folder.hpp"
#include "model/source/source.hpp"
#include "util/hash.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <bit>
#include <cmath>

namespace armdyno {
namespace {

TEST(Floats, VectorAndScalarCodeAgreeOnEveryBf16Value) {
  constexpr size_t count = 9; // a whole vector and one more
  for (uint32_t bits = 0; bits <= UINT16_MAX; ++bits) {
    const auto value = std::bit_cast<float>(bits << 16U);
    const std::vector<uint16_t> source(count, bits);
    std::vector<ggml_fp16_t> result(count);
    const bool finite = convert_floats(source.data(), GGML_TYPE_BF16, result.data(), GGML_TYPE_F16, count);
    ASSERT_EQ(finite, std::abs(value) <= 65504) << value;
    ASSERT_TRUE(!finite || result == std::vector(count, ggml_fp32_to_fp16(value))) << value;
  }
}

TEST(Floats, Bf16IsTheNearestAndFiniteAsFarAsItsRange) {
  EXPECT_TRUE(rc::check([](uint32_t bits) {
    const auto value = std::bit_cast<float>(bits | *rc::gen::element(0U, 0x3F000000U, 0x7F000000U, 0x7F800000U));
    ggml_bf16_t narrow{};
    const bool finite = convert_floats(&value, GGML_TYPE_F32, &narrow, GGML_TYPE_BF16, 1);
    RC_ASSERT(finite == (std::abs(value) < 0x1.FFp127F));
    RC_ASSERT(!finite || std::abs(ggml_bf16_to_fp32(narrow) - value) <= std::max(std::abs(value) / 256, 0x1p-126F));
  }));
}

TEST(Floats, TiesRoundToEven) {
  const std::vector<float> ties{2049, 2051, -2049, 0x1p-25F, 0x3p-25F, 2049, 2049, 2049, 2051};
  std::vector<ggml_fp16_t> halves(ties.size());
  std::vector<float> rounded(ties.size());
  ASSERT_TRUE(convert_floats(ties.data(), GGML_TYPE_F32, halves.data(), GGML_TYPE_F16, ties.size()));
  ASSERT_TRUE(convert_floats(halves.data(), GGML_TYPE_F16, rounded.data(), GGML_TYPE_F32, ties.size()));
  EXPECT_THAT(rounded, testing::ElementsAre(2048, 2052, -2048, 0, 0x1p-23F, 2048, 2048, 2048, 2052));
}

std::string safetensors(const std::string& header, size_t data_bytes) {
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  return std::string(length.begin(), length.end()) + header + std::string(data_bytes, '\0');
}

TEST(Safetensors, OffsetsCountFromTheFilesStartAndScalarsAreLegal) {
  const std::string header = R"({"__metadata__":{"a":"b"},"s":{"dtype":"F32","shape":[],"data_offsets":[4,8]}}  )";
  const auto tensors = parse_safetensors(safetensors(header, 8), "file");
  ASSERT_EQ(tensors.size(), 1);
  EXPECT_EQ(tensors[0].offset, 8 + header.size() + 4);
}

TEST(Safetensors, ImpossibleEntriesAreRefused) {
  for (const char* entry : {R"("shape":[2],"data_offsets":[0,4])", R"("shape":[1],"data_offsets":[4,0])",
                            R"("shape":[-1],"data_offsets":[0,4])", R"("shape":[1],"data_offsets":[8,12])",
                            R"("shape":[4294967296,4294967296],"data_offsets":[0,0])", R"("shape":[1])"}) {
    const std::string header = fmt::format(R"({{"t":{{"dtype":"F32",{}}}}})", entry);
    EXPECT_THROW(parse_safetensors(safetensors(header, 8), "file"), InputError) << entry;
  }
}

std::optional<HubAddress> parse(std::string_view text) {
  return parse_hub_address(text, "https://mirror.example/hub");
}

TEST(HubAddress, IdsAndUrlsAsPeopleCopyThem) {
  for (const char* text :
       {"o/n.5", " o/n.5/\n", "o/n.5@main", "hf.co/o/n.5", "hf://o/n.5", "https://huggingface.co/o/n.5/",
        "https://huggingface.co/o/n.5?library=transformers#usage", "https://huggingface.co/o/n.5/tree/main",
        "https://huggingface.co/o/n.5/discussions/3", "https://mirror.example/hub/o/n.5/blob/main/config.json"}) {
    EXPECT_EQ(parse(text), HubAddress{"o/n.5"}) << text;
  }
  EXPECT_EQ(parse("o/n@refs/pr/1"), (HubAddress{"o/n", "refs/pr/1"}));
  EXPECT_EQ(parse("hf.co/o/n/tree/refs/pr/1/step%201"), (HubAddress{"o/n", "refs/pr/1", "step 1"}));
  EXPECT_EQ(parse("hf.co/o/n/resolve/v1/a/b.gguf?download=true"), (HubAddress{"o/n", "v1", "a", "b.gguf"}));
}

TEST(HubAddress, PathsAreNotIdsAndOtherUrlsAreRefused) {
  for (const char* text :
       {"", "model", "./model", "../model", "/a/b", "a/b/c", "models/m.gguf", "a--b/c", "o/n@", "o/n@.."}) {
    EXPECT_EQ(parse(text), std::nullopt) << text;
  }
  for (const char* text : {"https://huggingface.co.example/o/n", "https://huggingface.co/datasets/o/n", "hf.co/o",
                           "hf.co/o/n/tree/%2E%2E", "hf.co/o/n/blob/main/%2E%2E%2Fx.gguf"}) {
    EXPECT_THROW(parse(text), InputError) << text;
  }
}

TEST(HubAddress, AContainedPathNeverLeavesItsFolder) {
  EXPECT_TRUE(rc::check([] {
    const auto name = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("aaab../")));
    const std::string joined = (fs::path("/cache") / name).lexically_normal();
    RC_ASSERT(!is_contained_path(name) || joined == "/cache/" + name);
  }));
}

TEST(HubAddress, AnOriginIsTheSchemeHostAndPort) {
  EXPECT_EQ(url_origin("https://HuggingFace.co/a?b"), "https://huggingface.co:443");
  EXPECT_EQ(url_origin("https://huggingface.co:secret@other.example:8/"), "https://other.example:8");
  EXPECT_EQ(url_origin("huggingface.co"), "");
}

TEST(ModelFolder, TheMostFaithfulGgufIsChosen) {
  EXPECT_EQ(choose_gguf({.files = {"m.BF16.gguf", "m-f16.gguf", "m-Q8_0.gguf", "mmproj-f32.gguf"}}), "m.BF16.gguf");
  EXPECT_EQ(choose_gguf({.files = {"m.BF16.gguf", "m-f32.gguf"}}), "m-f32.gguf");
  EXPECT_EQ(choose_gguf({.files = {"m-f16.gguf", "m-Q8_0.gguf"}}), "m-f16.gguf");
  EXPECT_EQ(choose_gguf({.files = {"m-00001-of-00002.gguf", "m-00002-of-00002.gguf"}}), "m-00001-of-00002.gguf");
  EXPECT_EQ(choose_gguf({.files = {"m-f16.gguf", "model.safetensors"}}), std::nullopt);
  EXPECT_THROW(choose_gguf({.files = {"a-f16.gguf", "b-f16.gguf"}}), InputError);
}

class Checkpoint : public testing::Test {
protected:
  void SetUp() override {
    setenv("ARMDYNO_CACHE", (root.path() / "cache").c_str(), 1);
    write_file(folder / "config.json", R"({"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 2,
        "intermediate_size": 2, "num_attention_heads": 1, "vocab_size": 2})");
    write_file(folder / "tokenizer.json",
               R"({"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"Ġ": 0, "ĠĠ": 1}, "merges": ["Ġ Ġ"]}})");
    std::vector<std::string> entries;
    for (const std::string_view name :
         words("embed_tokens norm layers.0.input_layernorm layers.0.post_attention_layernorm layers.0.mlp.up_proj "
               "layers.0.mlp.gate_proj layers.0.mlp.down_proj layers.0.self_attn.q_proj layers.0.self_attn.k_proj "
               "layers.0.self_attn.v_proj layers.0.self_attn.o_proj")) {
      const size_t start = entries.size() * 8;
      entries.push_back(name.ends_with("norm") ? fmt::format(R"("{}.weight":{{"dtype":"F32","shape":[2],)", name)
                                               : fmt::format(R"("{}.weight":{{"dtype":"F16","shape":[2,2],)", name));
      entries.back() += fmt::format(R"("data_offsets":[{},{}]}})", start, start + 8);
    }
    write_file(folder / "model.safetensors", safetensors("{" + join(entries, ",") + "}", entries.size() * 8));
  }

  TemporaryDirectory root;
  fs::path folder = root.path() / "small";
};

TEST_F(Checkpoint, IsConvertedOnceWhereverItIs) {
  const SourceModel first = prepare_model(folder);
  const auto written = fs::last_write_time(first.gguf) - std::chrono::hours(1);
  fs::last_write_time(first.gguf, written);
  fs::create_directory(root.path() / "moved");
  fs::rename(folder, root.path() / "moved" / "small");
  const SourceModel second = prepare_model(root.path() / "moved" / "small");
  EXPECT_EQ(second.key, first.key);
  EXPECT_EQ(second.name, "small");
  EXPECT_EQ(fs::last_write_time(second.gguf), written);
}

TEST_F(Checkpoint, AnyChangedOrAddedInputGivesAnotherKey) {
  std::set<std::string> keys{prepare_model(folder).key};
  std::string weights = read_file(folder / "model.safetensors");
  weights.back() = 1;
  write_file(folder / "model.safetensors", weights);
  keys.insert(prepare_model(folder).key);
  write_file(folder / "chat_template.jinja", "{{ messages }}");
  keys.insert(prepare_model(folder).key);
  EXPECT_EQ(keys.size(), 3);
}

TEST_F(Checkpoint, TheKeyIsOfTheResultWhateverGaveIt) {
  const SourceModel first = prepare_model(folder);
  write_file(folder / "config.json", read_file(folder / "config.json") + "\n");
  const SourceModel second = prepare_model(folder);
  EXPECT_NE(second.gguf, first.gguf);
  EXPECT_EQ(second.key, sha256(read_file(first.gguf)));
}

TEST_F(Checkpoint, ACacheEntryThatIsCutOrChangedIsMadeAgain) {
  const fs::path gguf = prepare_model(folder).gguf;
  const std::string whole = read_file(gguf);
  for (const std::string& damaged :
       {whole.substr(0, whole.size() / 2), whole.substr(0, whole.size() - 32) + std::string(32, 1)}) {
    write_file(gguf, damaged);
    EXPECT_EQ(read_file(prepare_model(folder).gguf), whole);
  }
}

TEST_F(Checkpoint, NoneOfItsFilesMayBeTheOutput) {
  const std::vector<fs::path> inputs = prepare_model(folder).inputs;
  EXPECT_THAT(inputs, testing::UnorderedElementsAre(folder / "config.json", folder / "tokenizer.json",
                                                    folder / "model.safetensors"));
  for (const fs::path& input : inputs) {
    EXPECT_THROW(prepare_model_for(input, folder), InputError) << input;
  }
}

} // namespace
} // namespace armdyno
