"""Several backends, searched together and fused by rank. The data is invented."""

from memr3 import Memory, MemR3, per_user
from memr3.backends import RAG
from memr3.samples import CONVERSATION

chats = Memory()
chats.import_file(CONVERSATION, user="ana")
guide = RAG(["The Serralves museum is closed on Mondays."])

# Every source must honour `user`. The guide is the same for all, and per_user says so.
controller = MemR3({"chats": chats, "guide": per_user(lambda user: guide)})

for question in "Who is Ana's sister?", "When is the Serralves museum closed?":
    answer = controller.ask(question, user="ana")
    print(answer, [item.snippet_id for item in answer.evidence])
