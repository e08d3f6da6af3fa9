"""The misspecification study: Zhang and Nalisnick's experiments, with SafeBayes added."""
