#include "quality/held_out_text.hpp"

namespace armdyno::held_out {
namespace {

constexpr std::string_view k_prose[] = {
    "The barony passed in 1318 to a cadet branch, whose tenure was contested for three generations by the priors "
    "of Wendlesham on the strength of a charter now thought to be forged. An inquisition of 1349 found two "
    "watermills, a ruinous dovecote and eleven virgates lying untilled \"for want of tenants\". The keep, slighted "
    "after a nine-day siege in the Civil War, was quarried for roadstone until the Office of Works took it into "
    "guardianship in 1926; excavations between 1961 and 1967 exposed an earlier ringwork, a bell-casting pit, and"
    " some four hundred sherds of Saintonge ware. Of the town laid out beneath it little survives except the "
    "burgage plots on the north side of Sheep Street. Its Tuesday market had lapsed by Leland's time, although "
    "the borough went on returning two members until 1832, latterly on the votes of nineteen freemen, most of "
    "them employed by the same brewer. The railway arrived late and by way of a branch, which closed to "
    "passengers in 1931 and to sugar beet in 1964.",

    "She had meant to be gone before the tide turned, but the boy with the handcart never came, and so at four "
    "o'clock she was still on the customs-house steps with the trunk, the birdcage and her late husband's "
    "barometer, being stared at by a goat. Nobody had been unkind. That was what rankled. Her sister-in-law had "
    "even pressed on her a jar of quinces, the second-best, and had stood at the gate flapping a dishcloth until "
    "the lane bent.\n"
    "\n"
    "\"You'll not get across tonight,\" said the man mending pots. He said it with relish, through a mouthful of "
    "twine.\n"
    "\n"
    "\"I was told six.\"\n"
    "\n"
    "\"Told! Who by? Him?\" He jerked his chin at the shuttered office. \"He'd tell you Christmas if it got him his "
    "tea. There's a room at my cousin's, if you don't mind ferrets.\"\n"
    "\n"
    "She found that she did not know whether she minded ferrets. Twenty-two years of having her opinions fetched "
    "for her, like slippers, had left odd gaps. Out beyond the bar a smear of rain was eating the island from the"
    " left, chapel first.",

    "Otoliths were removed from 612 juveniles seined at fourteen stations along the salinity gradient, sectioned "
    "transversely, and ablated from core to margin. Strontium-to-calcium ratios separated three contingents, of "
    "which the smallest (9%) never left the oligohaline reach. Contrary to expectation, these residents grew no "
    "more slowly than migrants once hatch date was entered as a covariate, and in the drought year they "
    "contributed disproportionately to the spawning stock. We hesitate to call this bet-hedging. Barium peaks, "
    "usually read as a signature of freshwater entry, also coincided with dredging near the container terminal, "
    "and maternal transfer contaminates roughly the first twelve increments. Nor can selective mortality be "
    "excluded, since cormorants forage chiefly over the lower flats and regurgitated pellets there contained a "
    "surplus of slow-growing fish. What the data do rule out is the single nursery assumed by the present quota "
    "model, whose recruitment index is drawn from two trawl sites seaward of the causeway and would have missed "
    "the 2011 cohort almost entirely.",

    "Councillors voted seven to six late on Wednesday to shelve the incinerator contract, hours after a leaked "
    "memo put the penalty for doing so at £41m, nearly double the figure given to the scrutiny committee in "
    "March. The deputy leader, who abstained, called the outcome \"an expensive way of feeling better\". "
    "Campaigners in paper masks cheered from the gallery and were twice threatened with removal. The consortium, "
    "led by a Spanish toll-road operator, said it was taking advice; its shares closed down 3.2 per cent in "
    "Madrid. Officers must now find somewhere to put 170,000 tonnes of black-bag waste a year when the landfill "
    "at Cold Harbour shuts next autumn, and privately concede that baling it for export to Rotterdam is the only "
    "option that has been costed. Libraries and rural buses look likeliest to bear the shortfall. A ministry "
    "spokeswoman would not say whether credits withdrawn in 2013 might be reinstated, adding that waste was \"a "
    "matter for local leaders\". Two by-elections fall in the affected wards on 9 May.",

    "It is commonly urged against such a view that a promise extorted by fear can bind no one; and if by fear be "
    "meant the pistol of a highwayman, I shall not dispute it. But the objector seldom stops there. He slides, "
    "without notice, from the fear which another has unjustly raised in me to that which my own circumstances "
    "supply, and would have the labourer released from his bargain because he was hungry when he struck it. Now "
    "hunger is no man's act. Were every engagement void into which necessity had entered, the needy would be the "
    "only persons with whom nobody could safely treat, and we should have relieved them of their obligations at "
    "the price of their credit. Yet I own the argument proves less than its admirers suppose. It shows that the "
    "bargain must be kept; it does not show that he who drove it may sleep soundly, still less that the "
    "legislature, which fenced the common and thereby furnished the hunger, is entitled to stand by in the "
    "character of an umpire.",

    "Ok so update on the noise, since a couple of you asked. It was NOT the wheel bearing. Swapped that Saturday "
    "(snapped a pinch bolt doing it, three hours with a torch and left-hand bits, don't ask) and the drone was "
    "still there at 45ish, worse on left sweepers. Ended up borrowing my neighbor's chassis ears and clipping one"
    " to the carrier bracket on the passenger half shaft, and bingo. Whoever did the clutch before I bought it "
    "left out a dowel, so the whole thing's been running a hair cocked for who knows how long. Dealer wants $380 "
    "and says backordered till June, junkyard had one off an '09 wagon for forty bucks but the splines are "
    "different, 26 vs 27, ask me how I know. Anybody pressed just the bearing out of one of these? Manual says "
    "non-serviceable but it says that about the cabin filter door too. Also if you're the guy who PM'd me about "
    "the roof rails, your inbox is full. Pics below, sorry about the thumb.",

    "The tenant's second ground is that the notice, having been left with a night porter employed by the managing"
    " agents, was never served \"at the premises\" within clause 14(b). The recorder thought the point "
    "unattractive, and so do I, but it is not for that reason wrong. The demise is of the third and fourth floors"
    " only; the lobby is retained land, over which the tenant enjoys a bare right of passage. Counsel for the "
    "landlord invited us to imply an agency from the porter's habit of signing for parcels. No such case was "
    "pleaded, and the sole witness who might have spoken to it had by the date of trial returned to Lisbon. There"
    " remains estoppel. It is said that by haggling over dilapidations through the summer the tenant represented "
    "the break to be effective, yet each of its surveyor's letters was headed without prejudice, and detriment "
    "was asserted rather than proved. I would accordingly allow the appeal, set aside paragraphs 2 and 5 of the "
    "order, and remit the question of interest.",

    "Recorded in six days at a disused roller rink outside Tulsa, the band's fourth album abandoned the close "
    "harmonies of its predecessor for pedal steel, tape loops and a borrowed Mellotron whose flute setting ran a "
    "quarter-tone flat. The label sat on it for fourteen months. Released without a single in February 1974, it "
    "stalled at number 163, and the drummer left to sell irrigation equipment. Reviewers at the time heard mostly"
    " exhaustion; one likened side two to \"a hymn being towed\". Its reputation began to turn when a Glasgow "
    "fanzine gave away a bootleg cassette, and by the late nineties original pressings, identifiable by a "
    "misprinted spine, were changing hands for several hundred dollars. The 2006 reissue restores an "
    "eleven-minute outtake and, less defensibly, the count-ins. Heard now, the record seems neither the wreck nor"
    " the scripture it has been taken for: three songs are astonishing, one is a polka, and the rest drift by on "
    "the bassist's stubborn refusal to resolve anything. The masters were lost in a warehouse fire.",

    "Above the last barley terraces the track gives out, and we hired a second mule from a widow who took payment"
    " in batteries. For two days there is nothing but scree, rhubarb and the occasional cairn stuck with ibex "
    "horns. The salt caravans used to cross here in October, when the rivers had dropped and before the snow shut"
    " them in; since the border closed, the men go down instead to tar roads for the army, and come home with "
    "pressure cookers and coughs. At the monastery a novice of about ten was left in charge. He showed us, in "
    "order of importance, the solar inverter, a stuffed leopard leaking straw, and a wall of twelfth-century "
    "paintings across which the roof had been dripping since the earthquake. Butter tea is best approached as "
    "soup. I lay awake with the altitude thudding behind my eyes while the muleteer, who had walked twice as far "
    "as I had, in plastic sandals, sat up winning the cook's wristwatch at dice and then lending it back to him.",

    "Bleed the secondary circuit before recommissioning, starting from the manifold furthest from the plant room."
    " Where glycol has been dosed above 25%, derate the circulator by one curve and expect the flow indicators to"
    " under-read. Actuators are supplied latched open and will not respond to the wiring centre until they have "
    "been energised once for six minutes; a blue collar standing proud of the cap shows that the latch has "
    "released. Do not force-dry anhydrite screeds. Hold the mixing valve at its lowest stop for three days, then "
    "raise it by no more than five degrees daily, logging each step on the card provided, as flooring contractors"
    " will otherwise refuse to warrant their adhesive. Persistent hunting usually points to crossed flow and "
    "return tails or to a sensor pocket left dry of paste. Kinked barrier pipe may be recovered once with a "
    "hot-air gun, but couplings must never be buried. In hard-water districts the plate exchanger wants descaling"
    " every second year, sooner if the approach temperature widens beyond eight kelvin.",

    "By 1893 the republic owed more per head than any state in the hemisphere, chiefly to holders of cedulas, "
    "mortgage bonds issued by provincial banks against land that had often been neither surveyed nor, in some "
    "instances, conquered. Wool and jerked beef paid the coupon so long as London kept lending the difference. "
    "When it stopped, the gold premium trebled within a year, and the finance minister, a homeopath, resigned by "
    "telegram from Vichy. Historians once blamed the crash on swindlers, then on the terms of trade; recent work "
    "in the notarial archives suggests that ranchers understood perfectly well what depreciation would do to "
    "debts fixed in paper, and voted accordingly. The losers were Genoese shopkeepers, railway clerks and the "
    "army, which mutinied twice. Under the funding agreement the customs receipts of the two principal ports were"
    " pledged to a committee of creditors, an arrangement denounced by every subsequent government and quietly "
    "renewed by each until the war made the country, for four giddy years, a lender itself.",
};

} // namespace

Texts prose() {
  return k_prose;
}

} // namespace armdyno::held_out
