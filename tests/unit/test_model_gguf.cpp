#include "model/gguf/header.hpp"
#include "model/gguf/writer.hpp"
#include "model/source/source.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"

#include <gmock/gmock.h>
#include <llama.h>
#include <rapidcheck.h>

namespace armdyno {
namespace {

struct Declared {
  std::string name;
  ggml_type type;
  std::vector<int64_t> shape;
};

// Every byte of tensor i is i + 1.
void write_gguf(const fs::path& path, const std::vector<Declared>& tensors,
                const std::map<std::string, uint32_t>& counts = {}) {
  GgufWriter writer(path);
  gguf_set_val_str(writer.metadata(), "general.architecture", "llama");
  gguf_set_val_str(writer.metadata(), "tokenizer.ggml.model", "gpt2");
  for (const auto& [key, count] : counts) {
    gguf_set_val_u32(writer.metadata(), key.c_str(), count);
  }
  std::string bytes;
  for (int index = 0; index < std::ssize(tensors); ++index) {
    writer.declare(tensors[index].name, tensors[index].type, tensors[index].shape);
    bytes.append(gguf_get_tensor_size(writer.metadata(), index), static_cast<char>(index + 1));
  }
  for (size_t start = 0; start < bytes.size(); start += 7) {
    writer.write(std::string_view(bytes).substr(start, 7));
  }
  writer.commit();
}

class Gguf : public testing::Test {
protected:
  void SetUp() override { setenv("ARMDYNO_CACHE", (folder.path() / "cache").c_str(), 1); }

  TemporaryDirectory folder;
  fs::path path = folder.path() / "small-F16.gguf";
};

TEST_F(Gguf, WrittenBytesAreWhereTheHeaderSaysWhateverAlignmentWasCopied) {
  write_gguf(path, {{"a", GGML_TYPE_F32, {3}}, {"b", GGML_TYPE_Q4_0, {32, 3}}, {"c", GGML_TYPE_F16, {1, 2, 5}}},
             {{"general.alignment", 4096}});
  const std::string file = read_file(path);
  std::vector<std::string> contents;
  for (const GgufTensor& tensor : read_gguf_info(path).tensors) {
    contents.push_back(file.substr(tensor.offset, tensor.bytes));
  }
  EXPECT_THAT(contents, testing::ElementsAre(std::string(12, 1), std::string(54, 2), std::string(20, 3)));
}

TEST_F(Gguf, AnUnfinishedFileIsNeverPublished) {
  {
    GgufWriter writer(path);
    writer.declare("a", GGML_TYPE_F32, {2});
    writer.write("1234");
    EXPECT_THROW(writer.commit(), std::logic_error);
  }
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

TEST_F(Gguf, ATokenReadsTheTiedHeadItsShareOfExpertsAndNoNorms) {
  write_gguf(path,
             {{"token_embd.weight", GGML_TYPE_F16, {32, 10}},
              {"blk.0.attn_norm.weight", GGML_TYPE_F32, {32}},
              {"blk.0.ffn_up_exps.weight", GGML_TYPE_Q8_0, {32, 2, 8}}},
             {{"llama.expert_count", 8}, {"llama.expert_used_count", 2}});
  EXPECT_EQ(read_gguf_info(path).weights_per_token(), 320 + 32 * 2 * 2);
  EXPECT_EQ(read_gguf_info(path).bytes_read_per_token(), 640 + 34 * 2 * 2);

  write_gguf(path, {{"token_embd.weight", GGML_TYPE_F16, {32, 10}}, {"output.weight", GGML_TYPE_Q4_0, {32, 10}}});
  EXPECT_EQ(read_gguf_info(path).bytes_read_per_token(), 180);
}

TEST_F(Gguf, OnlyAttentionLayersHaveAKvCache) {
  write_gguf(
      path,
      {{"blk.0.attn_output.weight", GGML_TYPE_F16, {2, 2}},
       {"blk.1.ssm_out.weight", GGML_TYPE_F16, {2, 2}},
       {"blk.2.attn_output.weight", GGML_TYPE_F16, {2, 2}}},
      {{"llama.embedding_length", 576}, {"llama.attention.head_count", 9}, {"llama.attention.head_count_kv", 3}});
  EXPECT_EQ(read_gguf_info(path).f16_kv_bytes_per_token, 2 * 3 * (64 + 64) * 2);
}

TEST_F(Gguf, FileTypesHaveLlamaQuantizesNames) {
  const std::map<uint32_t, std::string> names{
      {LLAMA_FTYPE_ALL_F32, "F32"},          {LLAMA_FTYPE_MOSTLY_Q4_0, "Q4_0"},
      {LLAMA_FTYPE_MOSTLY_Q4_K_M, "Q4_K_M"}, {LLAMA_FTYPE_MOSTLY_Q3_K_L, "Q3_K_L"},
      {LLAMA_FTYPE_MOSTLY_Q6_K, "Q6_K"},     {LLAMA_FTYPE_MOSTLY_IQ4_NL, "IQ4_NL"},
      {LLAMA_FTYPE_MOSTLY_Q2_K, "Q2_K"},     {999, ""}};
  for (const auto& [number, name] : names) {
    write_gguf(path, {}, {{"general.file_type", number}});
    EXPECT_EQ(read_gguf_info(path).file_type, name);
  }
}

TEST_F(Gguf, AValueOfAnotherTypeCountsAsMissing) {
  write_gguf(path, {}, {{"general.name", 7}});
  EXPECT_EQ(read_gguf_info(path).name, "");
  EXPECT_EQ(GgufHeader(path).count("general.architecture"), std::nullopt);
}

TEST_F(Gguf, EveryTruncationIsRefused) {
  write_gguf(path, {{"a", GGML_TYPE_F32, {8}}, {"b", GGML_TYPE_F16, {4, 4}}});
  const std::string file = read_file(path);
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(GgufHeader(std::string_view(file).substr(0, size), "cut"), InputError) << size;
  }
}

TEST_F(Gguf, DamageIsRefusedOrLeavesEveryTensorInsideTheFile) {
  write_gguf(path, {{"blk.0.attn_output.weight", GGML_TYPE_Q4_0, {32, 2}}}, {{"llama.attention.head_count", 1}});
  const std::string file = read_file(path);
  EXPECT_TRUE(rc::check([&](const std::vector<std::pair<uint16_t, char>>& changes) {
    for (const auto& [position, byte] : changes) {
      std::string damaged = file;
      damaged[position % file.size()] = byte;
      try {
        for (const GgufTensor& tensor : describe_gguf(GgufHeader(damaged, "damaged")).tensors) {
          RC_ASSERT(tensor.offset + tensor.bytes <= file.size());
        }
      } catch (const InputError& refusal) {
        RC_ASSERT(std::string_view(refusal.what()).starts_with("damaged "));
      }
    }
  }));
}

TEST_F(Gguf, AFileOfAnyTypeIsUsedWhereItIs) {
  for (const ggml_type type : {GGML_TYPE_F16, GGML_TYPE_BF16, GGML_TYPE_F32, GGML_TYPE_Q4_0}) {
    write_gguf(path, {{"token_embd.weight", type, {32, 2}}, {"output_norm.weight", GGML_TYPE_F32, {128}}},
               {{"llama.context_length", 77}, {"general.file_type", LLAMA_FTYPE_MOSTLY_F16}});
    const SourceModel model = prepare_model(path);
    EXPECT_EQ(model.gguf, path);
    EXPECT_EQ(model.name, "small");
    EXPECT_EQ(model.key, sha256(read_file(path)));
    EXPECT_EQ(model.quantized, type == GGML_TYPE_Q4_0);
    EXPECT_EQ(model.type, type_label(type));
    EXPECT_EQ(model.trained_context, 77);
    EXPECT_EQ(model.inputs, std::vector{path});
    EXPECT_THROW(prepare_model_for(path, path), InputError);
  }
}

TEST_F(Gguf, AnF32FileGetsNarrowMatricesButKeepsItsRouter) {
  write_gguf(path,
             {{"blk.0.ffn_up.weight", GGML_TYPE_F32, {4, 2}}, {"blk.0.ffn_gate_inp.weight", GGML_TYPE_F32, {4, 2}}});
  const GgufInfo info = read_gguf_info(convert_model(path, folder.path() / "out.gguf", Precision::bf16).gguf);
  EXPECT_EQ(info.file_type, "BF16");
  EXPECT_EQ(info.tensors[0].type, GGML_TYPE_BF16);
  EXPECT_EQ(info.tensors[1].type, GGML_TYPE_F32);
}

std::string refusal_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const InputError& error) {
    return error.what() + ("\n" + error.remedy());
  }
  return "not refused";
}

TEST_F(Gguf, AWithdrawnOrUnknownTypeIsNotCalledDamage) {
  write_gguf(path, {{"tensor", GGML_TYPE_Q4_0, {32}}});
  std::string file = read_file(path);
  const size_t type_field = file.find("tensor") + 6 + sizeof(uint32_t) + sizeof(uint64_t);
  for (const auto& [type, words] :
       std::map<char, std::string>{{31, "Q4_0_4_4, which llama.cpp has withdrawn\nUse the Q4_0"},
                                   {37, "Use the IQ4_NL"},
                                   {120, "type 120, which this llama.cpp does not know"}}) {
    file[type_field] = type;
    EXPECT_THAT(refusal_of([&] { GgufHeader(file, "old"); }), testing::HasSubstr(words));
  }
}

TEST_F(Gguf, APieceCutByBytesIsRefusedWithTheCommandThatJoinsThem) {
  EXPECT_THAT(refusal_of([] { GgufHeader("bytes", "m.gguf.part2of2"); }),
              testing::EndsWith("cat m.gguf.part1of2 m.gguf.part2of2 > m.gguf"));
  write_file(folder.path() / "pieces/a b.gguf-split-a", "GGUF");
  EXPECT_THAT(refusal_of([&] { prepare_model(folder.path() / "pieces"); }),
              testing::HasSubstr("a b.gguf-split-'* > '"));
}

TEST_F(Gguf, AFileThatLlamaCppCannotLoadDoesNotPassAsWorking) {
  write_gguf(path, {{"token_embd.weight", GGML_TYPE_BF16, {32, 2}}});
  EXPECT_THAT(refusal_of([&] { require_working(prepare_model(path)); }), testing::StartsWith("llama.cpp cannot load"));
}

// The writer drops the keys of split files, so the parts come from ggml's.
void write_part(const fs::path& whole, int part, const fs::path& path) {
  ggml_context* loaded = nullptr;
  const gguf_context_ptr source(gguf_init_from_file(whole.c_str(), {.no_alloc = false, .ctx = &loaded}));
  const ggml_context_ptr tensors(loaded);
  const gguf_context_ptr target(gguf_init_empty());
  gguf_set_kv(target.get(), source.get());
  gguf_set_val_u16(target.get(), "split.no", part);
  gguf_set_val_u16(target.get(), "split.count", 2);
  gguf_set_val_i32(target.get(), "split.tensors.count", 2);
  gguf_add_tensor(target.get(), ggml_get_tensor(loaded, gguf_get_tensor_name(source.get(), part)));
  ASSERT_TRUE(gguf_write_to_file(target.get(), path.c_str(), false));
}

TEST_F(Gguf, ASplitQuantizedModelIsJoinedByteForByte) {
  write_gguf(path, {{"token_embd.weight", GGML_TYPE_Q4_0, {32, 5}}, {"output.weight", GGML_TYPE_Q6_K, {256, 1}}});
  write_part(path, 0, folder.path() / "q-00001-of-00002.gguf");
  write_part(path, 1, folder.path() / "q-00002-of-00002.gguf");
  const SourceModel model = prepare_model(folder.path() / "q-00002-of-00002.gguf");
  EXPECT_TRUE(model.quantized);
  EXPECT_EQ(model.name, "q");
  EXPECT_EQ(read_file(model.gguf), read_file(path));
  EXPECT_EQ(model.inputs.size(), 2);

  const GgufInfo info = read_gguf_info(model.inputs[1]);
  EXPECT_EQ(info.tensors.size(), 2);
  EXPECT_EQ(info.file_bytes, fs::file_size(model.inputs[0]) + fs::file_size(model.inputs[1]));
  fs::remove(model.inputs[0]);
  EXPECT_THAT(refusal_of([&] { read_gguf_info(model.inputs[1]); }),
              testing::HasSubstr("00001-of-00002.gguf is missing"));
}

} // namespace
} // namespace armdyno
