#include "quality/held_out_text.hpp"

namespace armdyno::held_out {
namespace {

constexpr std::string_view k_chat_prompts[] = {
    "Why does a cast-iron pan rust, and how do I rescue one that already has?",
    "Write a short toast for a colleague who is retiring to keep goats.",
    "A ferry carries 38 cars a trip and 250 are waiting. How many trips are needed? Show your steps.",
    "Begin a tale in which two rival magicians must share a caravan.",
    "How did the Inca govern so large an empire without writing?",
    "I froze during a presentation today and can't stop replaying it. Any advice?",
    "Is a cello or a clarinet better for a nine-year-old beginner?",
    "My phone says storage is full but I have hardly any photos. What could be using it?",
    "What could two people see in Porto on a tight budget?",
    "Argue against the idea that zoos help conservation.",
    "Explain what a deductible is to someone buying insurance for the first time.",
    "Suggest names for a stall that sells pickles, with a reason for each.",
};

constexpr std::string_view k_brief_prompts[] = {
    "Great, you have been a big help. Bye!",
    "In one sentence, what is a glacier?",
    "Fix the grammar: Him and me goes to the libary on Tuesdays.",
    "Which is heavier, a litre of water or a litre of oil? Answer briefly.",
    "Make this more polite: Send me the file now.",
    "Who wrote Frankenstein?",
    "Does this sound pleased or annoyed? Third parcel lost this month, marvellous.",
    "What is the opposite of scarce?",
    "Good morning!",
    "Shorten this: The meeting that was planned for Monday has been moved to Thursday.",
    "What is the capital of Peru?",
    "How many legs does a spider have?",
    "Give the plural of mouse.",
    "Yes or no: is 91 a prime number?",
    "See you tomorrow.",
    "Which metal is liquid at room temperature?",
    "Put this in the past tense: She sings and he laughs.",
    "Name one bird that cannot fly.",
    "What is 15 times 4?",
    "Sorry, wrong window.",
};

constexpr std::string_view k_code[] = {
    R"text(def merge_bookings(rows, gap=timedelta(minutes=10)):
    """Join back-to-back bookings of the same room."""
    merged = []
    for row in sorted(rows, key=attrgetter("room", "start")):
        last = merged[-1] if merged else None
        if last and last.room == row.room and row.start - last.end <= gap:
            merged[-1] = last._replace(end=max(last.end, row.end))
        elif not row.cancelled:
            merged.append(row)
    return merged
)text",
    R"text(static int ring_push(struct ring *r, const void *src, size_t len)
{
	size_t at = r->head & (r->size - 1);
	size_t first = min(len, r->size - at);

	if (len > r->size - (r->head - r->tail))
		return -ENOSPC;
	memcpy(r->data + at, src, first);
	memcpy(r->data, (const char *)src + first, len - first);
	r->head += len;
	return 0;
}
)text",
    R"text(export async function lateInvoices(db, { region, days = 30 }) {
  const { rows } = await db.query(
    `SELECT c.name, SUM(i.total - i.paid) AS owed
       FROM invoices i JOIN customers c ON c.id = i.customer_id
      WHERE c.region = $1 AND i.due < now() - make_interval(days => $2)
      GROUP BY 1 HAVING SUM(i.total - i.paid) > 0`,
    [region, days],
  );
  return rows.map((r) => ({ ...r, owed: Number(r.owed) / 100 }));
}
)text",
    R"text(func (s *Store) Expire(now time.Time) (dropped int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, lease := range s.leases {
		if lease.Until.After(now) || lease.Pinned {
			continue
		}
		if err = s.log.Append(opDrop, id); err != nil {
			return dropped, fmt.Errorf("dropping %q: %w", id, err)
		}
		delete(s.leases, id)
		dropped++
	}
	return dropped, nil
}
)text",
    R"text(class TideViewModel(private val repo: TideRepository) : ViewModel() {
    private val harbour = MutableStateFlow<Harbour?>(null)

    val nextHighWater = harbour.filterNotNull()
        .flatMapLatest { repo.forecast(it.id) }
        .map { tides -> tides.firstOrNull { it.isHigh && it.time > Clock.System.now() } }
        .stateIn(viewModelScope, SharingStarted.WhileSubscribed(5_000), null)
}
)text",
    R"text(# Keep the newest few snapshots of each volume.
keep=${1:-7}
for volume in /srv/volumes/*/; do
  name=$(basename "$volume")
  ls -1d "/srv/snapshots/$name"-* 2>/dev/null | sort -r | tail -n +"$((keep + 1))" |
    while read -r old; do
      btrfs subvolume delete "$old" || echo "could not delete $old" >&2
    done
done
)text",
};

// NOLINTBEGIN(bugprone-suspicious-missing-comma): each passage runs over several lines
constexpr std::string_view k_other_languages[] = {
    "Le conseil municipal a renoncé mardi soir à fermer la piscine du quartier nord, dont la toiture fuit depuis "
    "deux hivers. Les travaux, repoussés faute de crédits, commenceront après la rentrée et dureront au moins "
    "huit mois, selon la mairie.",

    "这家面馆开在老火车站对面，已经有三十多年了。老板每天凌晨四点起来熬汤，卖完就关门"
    "，从不多做。去年车站搬走以后，客人少了一半，他却说正好可以歇一歇。",

    "Mi abuela guardaba las cartas en una lata de galletas, debajo de la máquina de coser. Nunca nos dejó "
    "leerlas, y cuando por fin la abrimos solo encontramos recibos de la luz, dos botones y un billete de tren "
    "sin usar.",

    "Wegen Bauarbeiten an der Brücke fallen bis Ende Oktober zahlreiche Züge aus. Reisende sollten mehr Zeit "
    "einplanen, da die Ersatzbusse keine Fahrräder mitnehmen und nicht an allen Bahnhöfen halten können.",

    "Зимой озеро замерзает так крепко, что по нему прокладывают дорогу. Местные жители возят по льду дрова и "
    "сено, а весной неделями ждут первого парома.",

    "Pemerintah daerah berencana membangun pasar baru di dekat pelabuhan, tetapi para pedagang menolak pindah "
    "karena harga sewanya dianggap terlalu mahal dan lokasinya jauh dari permukiman warga.",

    "Quando il fornaio andò in pensione, nessuno volle rilevare il negozio, e per un anno intero il paese"
    " dovette far arrivare il pane dalla valle. Poi una coppia di forestieri riaccese il forno, sbagliando"
    " quasi tutto.",

    "駅の改札を出ると、雨はもう止んでいた。傘を電車に忘れたことに気づいたが、戻る気にはな"
    "れず、そのまま川沿いの道を歩き始めた。",

    "O tribunal considerou que o senhorio não podia aumentar a renda sem aviso prévio, mesmo tendo feito"
    " obras no prédio. A sentença ainda admite recurso, mas os moradores já festejaram na rua.",

    "Les abeilles ne dorment pas vraiment en hiver : elles se serrent autour de la reine et font vibrer"
    " leurs muscles pour maintenir la grappe au chaud, ce qui épuise peu à peu leurs réserves de miel.",

    "Si la impresora no aparece en la lista, compruebe que ambos equipos están conectados a la misma red."
    " En algunos modelos hay que mantener pulsado el botón lateral hasta que la luz deje de parpadear.",

    "Mein Nachbar repariert seit Jahren alte Radios, obwohl er kaum noch etwas hört. Er behauptet, er"
    " erkenne am Geruch, welches Bauteil durchgebrannt sei, und meistens hat er damit sogar recht.",
};
// NOLINTEND(bugprone-suspicious-missing-comma)

} // namespace

Texts chat_prompts() {
  return k_chat_prompts;
}

Texts brief_prompts() {
  return k_brief_prompts;
}

Texts code() {
  return k_code;
}

Texts other_languages() {
  return k_other_languages;
}

} // namespace armdyno::held_out
