#pragma once

#include "workload/read/messages.hpp"
#include "workload/request.hpp"

namespace armdyno {

// The keys, or a table's columns, that hold what is asked and what is expected.
bool is_prompt_key(std::string_view key);
bool is_answer_key(std::string_view key);

// Makes requests of JSON values. What it cannot read is an InputError.
class RecordReader {
public:
  // Takes a request, a list of requests, or the next message of a transcript.
  void add(const OrderedJson& json, const LogPlace& place);
  std::vector<Request> finish();

private:
  void add_record(const OrderedJson& record, const LogPlace& place);
  void add_to_transcript(const OrderedJson& message, const LogPlace& place);
  void end_turn();
  void add_request(OrderedJson body, MessageList messages, const LogPlace& place);

  std::vector<Request> m_requests;
  size_t m_bytes = 0;
  MessageList m_system; // a transcript's, which each of its turns gets
  MessageList m_turn;
  LogPlace m_turn_place;
};

} // namespace armdyno
