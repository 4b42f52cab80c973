#pragma once

#include "report/standings.hpp"

namespace armdyno::report {

// The device must have a pick.
PickView view_pick(const Standings& standings);

// For a run with the app's requests. The device must have a pick.
std::string requests_lead(const Standings& standings);
Table requests_table(const Standings& standings);
std::string gains_text(const Standings& standings);

// Each says so in a sentence when the run holds nothing for it.
Section tradeoff_section(const Standings& standings);
Section shares_section(const Standings& standings);
Section speeds_section(const Standings& standings);
Section memory_section(const Standings& standings);
Section sustained_section(const Standings& standings);
Section ceilings_section(const Standings& standings);
Section quality_section(const Run& run);
Section recipe_section(const ModelFile& file);
Section answers_section(const Recommendation& recommendation); // which must have answers
Section trials_section(const Run& run);

// The trials as `bench` shows them.
Table bench_table(const std::vector<Trial>& trials);

// Those in which no row has a figure.
void drop_empty_columns(Table& table, const std::function<bool(const Column&)>& may_go = {});

// The figures of bar charts that have the same bars, a column for each chart.
Table table_of_bars(std::string subject, const std::vector<Chart>& charts);

} // namespace armdyno::report
