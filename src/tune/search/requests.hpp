#pragma once

#include "tune/search/search.hpp"

// The steps that replay the app's requests through llama-server. Both aim to end by `deadline` in device time.
namespace armdyno {

// Races what random tokens cannot show: speculation, and with it attention, KV type, micro-batch and threads, on the
// requests that do not judge. Adds what speculation gave to `gains` if it lost.
Finalists race_on_requests(Lab& lab, Judge& judge, const Aim& aim, Finalists finalists, Seconds deadline,
                           std::vector<Gain>& gains);

// Times the winner afresh on the requests that judge, beside the files in `surveyed` that a user would compare it with.
// Returns it without speculation, unless that is clearly faster there too; flash attention then comes back if it
// was on `before_drafts`.
Candidate prove_on_requests(Lab& lab, const Judge& judge, const Aim& aim, Candidate winner,
                            const Settings& before_drafts, const std::vector<Candidate>& surveyed, Seconds deadline,
                            std::vector<Gain>& gains);

} // namespace armdyno
