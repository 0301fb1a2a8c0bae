"""The templates that the reader learns from: the worlds' own, more, and those to refuse.

`hcrl.data.worlds.entities.wording` explains how they are written.
"""

from hcrl.data.worlds.entities import wording
from hcrl.data.worlds.entities.wording import ENDS, UNMEASURED

_IS, _WE = "(had been|were|was|is)", "(we|you|I|someone)"
_MASS = "(the (mass|weight) of {changed}|{changed}'s (mass|weight))"
_BY = "({factor} times |much |far |a lot |)"
_MORE = {
    "remove": (
        f"({{changed}} (is (removed|absent|not there)|(had |)(disappeared|vanished)|{_IS} deleted)"
        f"|{_WE} ((remove|delete|deleted|get rid of|got rid of) {{changed}}"
        "|(take|took|had taken) {changed} (away|out (of the scene|)))"
        f"|{{changed}} {_IS} (removed|missing|absent) from the (scene|table|video)"
        "|{changed} (were|was|had) never (been |)(there|here|around)"
        f"|there {_IS} no {{changed}}|{{changed}} {_IS} (not in the|out of the) (scene|video))"
    ),
    "heavier": (
        f"({{changed}} {_IS} (made |){_BY}heavier|{{changed}} weighs ({_BY}more|{{factor}} times "
        f"as much)|{_WE} ((make|made|had made) {{changed}} {_BY}heavier|(increase|increased|raised)"
        f" {_MASS}|multiplied by {{factor}} {_MASS}|(gave|had given) {{changed}} more mass)"
        f"|{_MASS} ((had |)multiplied by {{factor}}|{_IS} (bigger|{{factor}} times as (large|big)))"
        "|{changed} (has|had) (a bigger|more|{factor} times the) mass)"
    ),
    "lighter": (
        f"({{changed}} {_IS} (made |){_BY}lighter|{{changed}} weighs {_BY}less|{_WE} ((make|made"
        f"|had made) {{changed}} {_BY}lighter|(reduce|reduced|decrease|lowered) {_MASS}"
        "|(gave|had given) {changed} less mass)|{changed} has less mass)"
    ),
    "discharge": (
        f"({{changed}} (has no charge|is (neutral|uncharged|not charged)|{_IS} without charge)"
        f"|{_WE} ((discharge|discharged|neutralised|neutralized) {{changed}}|(remove|removed|took"
        " away|turned off) (the charge (of|from) {changed}|{changed}'s charge))"
        "|{changed} did not (have|carry) (a|any) charge"
        f"|there {_IS} no charge on {{changed}})"
    ),
}
CHANGES = {
    name: f"({own}|{UNMEASURED.get(name, own)}|{_MORE[name]})"
    for name, own in wording.CHANGES.items()
}
# Conditions that have no verb.
OPENINGS = {
    "remove": "(without {changed}|in the absence of {changed}|with {changed} (gone|removed))",
    "heavier": (
        f"(with {{changed}} (made |)({_BY}heavier|{{factor}} times as heavy)"
        "|(with|given) a heavier {changed})"
    ),
    "lighter": f"(with {{changed}} (made |){_BY}lighter|(with|given) a lighter {{changed}})",
    "discharge": (
        "(with {changed} (uncharged|discharged)|(with no|without the) charge on {changed})"
    ),
}
ORDERS = {
    "remove": "((remove|delete|take (away|out)) {changed}|take {changed} (away|out))",
    "heavier": f"(make {{changed}} {_BY}heavier|(increase|{{factor}} times) {_MASS})",
    "lighter": f"(make {{changed}} {_BY}lighter|(reduce|decrease) {_MASS})",
    "discharge": "(discharge {changed}|(remove|take away) the charge (of|from) {changed})",
}
GERUNDS = {
    "remove": "((removing|deleting|taking (away|out)) {changed}|the removal of {changed})",
    "heavier": f"(making {{changed}} {_BY}heavier|increasing {_MASS})",
    "lighter": f"(making {{changed}} {_BY}lighter|(reducing|decreasing) {_MASS})",
    "discharge": "(discharging {changed}|removing the charge (of|from) {changed})",
}

_STILL = "(|||still |ever |also )"
_BELOW = "(below|less than|smaller than|under|lower than|<) {threshold}"
_AXIS = "(final|last) AXIS (position |coordinate |)"
_LAST = f"({{entity}}'s {_AXIS}|the {_AXIS}of {{entity}} )~ [been/be] "
_ABOVE = "(above|greater than|>) {threshold}"
OUTCOMES = {
    "moves": (
        f"({{entity}} ~ {_STILL}([moved/move](||| at all)|[budged/budge]|[rolled/roll]"
        "|[slid/slide]|[shifted/shift]|[been/be] (moved|displaced"
        "|set in motion)|[started/start] (to move|moving)"
        "|[changed/change] (its |)(place|position)))"
    ),
    "rests": (
        "{entity} ~ (([stayed/stay]|[remained/remain]) (still|put|at rest|in place|stationary"
        "|where it (was|is)|motionless)|([stood/stand]|[kept/keep]|[been/be]) still)"
    ),
    "hits": (
        f"({{entity}} ~ {_STILL}([hit/hit]|[hit/hit]|[struck/strike]|[touched/touch]"
        "|[collided/collide] with|([bumped/bump]|[run/run]|[crashed/crash]) into"
        "|[made/make] contact with|[bounced/bounce] off) {about}"
        f"|{{entity}} and {{about}} ~ {_STILL}([collided/collide]|[touched/touch]|[met/meet]"
        "|[hit/hit] (each other|one another))|{about} ~ [been/be] (hit|struck) by {entity})"
    ),
    "acts": wording.OUTCOMES["acts"].replace("~ ", f"~ {_STILL}"),
    **{
        f"{axis}_above": f"({own}|{own}|{own}|{_LAST.replace('AXIS', axis)}{_ABOVE})"
        for axis, own in ((axis, wording.OUTCOMES[f"{axis}_above"]) for axis in "xy")
    },
    "x_below": (
        f"({ENDS}(to the |)left of x = {{threshold}}|{ENDS}(at|with) (an |its |)x {_BELOW}"
        f"|{_LAST.replace('AXIS', 'x')}{_BELOW})"
    ),
    "y_below": (
        f"({ENDS}(below|short of) y = {{threshold}}|{ENDS}(at|with) (a |its |)y {_BELOW}"
        f"|{_LAST.replace('AXIS', 'y')}{_BELOW})"
    ),
}

_LEAD = "(|||||||(please |)tell me, |so, |now, |and |in (this|the) (video|scene|clip), |question: )"
_GIVEN = "(assuming|supposing|provided|in case|in a world where|given) (that |){change}"
_MORE_FRAMES = (
    f"({_GIVEN}, {{would}}?|{{would}}, {_GIVEN}?|{{if}} (instead|), (then |){{would}} "
    "(then|anyway|)?"
    "|(assume|say|let's say|pretend|consider that) {change}. (in that case, |then |){would}?"
    "|(do you think|is it the case|is it true|is it so) (that |){stated} {if}?"
    "|{if}, do you think (that |){stated}?|{would} even if {change}?"
    "|(I wonder|can you tell me|could you say|I want to know) whether {stated} {if}"
    "|({if}|what if {change}|suppose {change}), (does|will) {subject} {plain}?"
    "|(does|will|could) {subject} {plain} if {change}?|would {subject}, {if}, {predicate}?"
    "|(can you |)tell me(, {if}, whether {present}| whether {present} {if})"
    "|({if}, {stated}|{stated} {if})(. is that (true|right|so)|, right|, yes or no)?)"
)
FRAMES = f"{_LEAD}({wording.FRAMES}|{_MORE_FRAMES})"
_THEN = "(then |now |)({would}|(does|will) {subject} {plain})?"
# Other ways to put a change, each with the frames that it fits.
PARAPHRASES = (
    (
        OPENINGS,
        f"({{change}}, {_THEN}|{{would}} {{change}}?|would {{subject}} {{change}} {{predicate}}?)",
    ),
    (ORDERS, f"{{change}}. {_THEN}"),
    (
        GERUNDS,
        f"(after {{change}}, {_THEN}|{{would}} after {{change}}?"
        "|would {change} ((make|have made|let) {subject}"
        "|(cause|have caused) {subject} to) {plain}?)",
    ),
)
GOALS = (
    "((please |)(make|have|let) {subject} {plain}|(try to |)(get|cause) {subject} to {plain}"
    "|(the|your|my) (goal|aim|task) is (for {subject} to|to make {subject}) {plain}"
    "|(goal: |){subject} (should|must) {plain}|(I|we) (want|need) {subject} to {plain})"
)

OTHER_FRAMES = (
    f"{_LEAD}((did|does|will|can|why did|when did|how did) {{subject}} {{plain}}?|{{would}}?"
    "|(did|does) {subject} {plain} (because|before|after|while) {change}?|{change}|{stated}"
    "|{present}|{change} and {present}"
    "|is it true that {change}?|(what|which) (colour|color|shape|size|material) is {entity}?"
    "|(is|was) {entity} (heavy|moving|charged|there|(heavier|faster|lighter) than {about})?"
    "|how (many (objects|collisions|balls|cubes) (are there|move|happen)|(heavy|fast) is {entity})?"
    "|(what (happens next|time is it|is this|is in the video|hit {entity})|where is {entity})?"
    "|(hello|thanks|help|describe the (scene|video)|tell me a (joke|story)|who are you|{entity}))"
)
OTHER_CHANGES = (
    f"({{changed}} {_IS} {_BY}(bigger|smaller|larger|faster|slower|hotter|colder|rougher|smoother"
    "|taller|softer|harder|older|stickier|closer|wider|darker|(more|less) (elastic|slippery|"
    "expensive|charged|magnetic|shiny))"
    f"|{{changed}} {_IS} ({{factor}} times as (big|fast|large|hot)|red|blue|green|wet|metal|charged"
    "|made of (rubber|glass|wood)|a (ball|cube)|somewhere else|at rest|there|present|frozen|moving)"
    "|{changed} (had not been|were not) (heavier|lighter|removed|absent|heavy|neutral|uncharged)"
    f"|{{changed}} {_IS} (heavier|lighter) than {{changed}}"
    "|{changed} (had |had not |)(moved|stopped|exploded|melted|turned|bounced|hit {changed})"
    "|{changed} (had|had had) (more|less|no|a higher|a lower|{factor} times the) (friction|speed"
    "|energy|spin|volume|radius|temperature)|{changed} had (no mass|more charge|a charge)"
    "|(the (speed|size|colour|radius|friction|velocity) of {changed}"
    "|{changed}'s (speed|size|shape))"
    f" {_IS} (larger|lower|different|zero|multiplied by {{factor}}|set to {{factor}})"
    f"|{_MASS} {_IS} ({{factor}}|zero|the same|(increased|reduced) by {{factor}})"
    f"|{{changed}} and {{changed}} {_IS} (heavier|lighter|removed)"
    "|(gravity|the floor|the wall|the weather|friction) had been (stronger|different|removed))"
)
OTHER_OUTCOMES = (
    "({entity} ~ ([broken/break]|[exploded/explode]|[melted/melt]|[stopped/stop]|[spun/spin]"
    "|[fallen/fall]|[jumped/jump]|[won/win]|[slowed/slow] down|[changed/change] (colour|direction)"
    "|[been/be] (heavier|lighter|removed|red|faster|happy|charged|there)|[turned/turn] (blue|left))"
    "|{entity} ~ [moved/move] (faster|more|less|left|right|further|first|up|{about}|towards {about}"
    "|(before|after) {about}|at step {threshold}|{threshold} times|and [hit/hit] {about})"
    "|{entity} ~ (not|never) ([moved/move]|([hit/hit]|[affected/affect]) {about}"
    "|[stayed/stay] still)"
    "|{entity} ~ ([hit/hit] (the wall|anything|{about} (first|harder"
    "|{threshold} times|and {about}))"
    "|[missed/miss] {about}|[ended/end] (up |)(left of|right of|near|above) {about})"
    "|{entity} and {entity} ~ [moved/move])"
)
OPEN_FRAMES = (
    "({if}, (what (would have happened|would happen|happens)|(where|how far|why|when) {would})?"
    "|what (would have happened|would happen|would change) (to {entity} |){if}?|what if {change}?"
    "|(how|where|which way|how fast) {would} {if}?|{if}, which objects would move?)"
)

ANY_SHAPE = ("object", "thing", "one", "body")
SYNONYMS = {
    **wording.NOUNS,
    "cylinder": (*wording.NOUNS["cylinder"], "disk"),
    "grey": ("grey", "gray"),
    "purple": ("purple", "violet"),
    "cyan": ("cyan", "turquoise"),
}
OF_CHARGE = {
    "charged": ("positive", "negative"),
    "positive": ("positive",),
    "positively charged": ("positive",),
    "negative": ("negative",),
    "negatively charged": ("negative",),
    "uncharged": ("neutral",),
    "neutral": ("neutral",),
}
# Words for what a scene may not hold, so that a phrase with one is still found to be a phrase.
STRANGE = (
    "(pink|orange|black|white|golden|small|large|big|metal|rubber|shiny|left|other|moving|wooden)",
    "(cone|pyramid|ring|dog|car|bottle|triangle|star|cup|robot|apple|chair)",
)
