"""Closed lists of words: those that carry no topic, and forms that a stemmer cannot undo."""

STOP_WORDS = """
a about above after again against all also am an and another any anything are as at be because
before being below between both but by can could do does doing down during each either else ever
for from further have having he her here hers herself him himself his how i if in into is it its
itself just let me might more most much must my myself no nor not now of off on once only onto or
other our ours ourselves out over per shall she should so some something such than that the their
theirs them themselves then there these they this those through to too under until up upon us very
we what when where whether which while who whom whose why will with within would yet you your yours
yourself many
""".split()

CJK_STOP_PHRASES = """
什么时候 为什么 怎么样 是不是 有没有 还记得 记得 什么 怎么 哪里 哪儿 哪个 哪些 多少 请问
我们 你们 他们 她们
这个 那个 一个 一下 曾经 我 你 他 她 它 的 了 是 在 吗 呢 吧 啊 和 与 谁 哪 很 最 都 也 过
聊了 聊过 聊到 谈到 提到 提过 说过 告诉 这天 那天 当时 现在 目前 以前 之前 名字 叫 类型
ですか ますか でした ました です ます どこ いつ だれ なに 何 私 の は を が に で か さん
""".split()

_IRREGULAR = """
be was were been is are am|have has had|do did done does|go went gone goes|become became
begin began begun|break broke broken|bring brought|build built|buy bought|catch caught
choose chose chosen|come came|draw drew drawn|drink drank drunk|drive drove driven|eat ate eaten
fall fell fallen|feed fed|feel felt|fight fought|find found|fly flew flown|forget forgot forgotten
get got gotten|give gave given|grow grew grown|hear heard|hide hid hidden|hold held|keep kept
know knew known|lead led|leave left|learn learnt|lend lent|lose lost|make made|mean meant|meet met
pay paid|ride rode ridden|run ran|say said|see saw seen|seek sought|sell sold|send sent|shoot shot
show shown|sing sang sung|sit sat|sleep slept|speak spoke spoken|spend spent|stand stood
steal stole stolen|swim swam swum|take took taken|teach taught|tell told|think thought
throw threw thrown|understand understood|wake woke woken|wear wore worn|win won
write wrote written|child children|man men|woman women|foot feet|tooth teeth|mouse mice
wife wives|knife knives|shelf shelves|favorite favourite|color colour|favorites favourites
"""
BASE_FORMS = {
    form: forms[0]
    for forms in map(str.split, _IRREGULAR.strip().replace("\n", "|").split("|"))
    for form in forms[1:]
}
