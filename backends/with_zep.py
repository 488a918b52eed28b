"""A user's graph in Zep. It needs the extra `zep`, and ZEP_API_KEY.

python backends/with_zep.py USER_ID "QUESTION"
"""

import os
import sys

from zep_cloud import Zep

from memr3 import MemR3
from memr3.backends import ZepGraph

if len(sys.argv) != 3:
    sys.exit(__doc__)
user, question = sys.argv[1:]
client = Zep(base_url=os.environ.get("ZEP_BASE_URL"))

print(MemR3(client).ask(question, user=user))  # facts, entities and episodes
print(MemR3(ZepGraph(client, kinds=["facts"])).ask(question, user=user))
